/* Marks a static function whose plain loops gain from wider vectors. It is compiled a second time
 * for AVX2, and the loader picks. Without FMA both give the same bits. GCC would export any other
 * function. */
#ifndef WEIR_BASE_WIDE_H
#define WEIR_BASE_WIDE_H

/* The picking runs before a sanitizer has started, and clang 14 cannot share such a function. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__) &&                 \
    !defined(__SANITIZE_ADDRESS__)
#define WEIR_WIDE __attribute__((target_clones("avx2", "default")))
#else
#define WEIR_WIDE
#endif

#endif
