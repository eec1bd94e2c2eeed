/* The loops round zstd: HDF5's shuffle and fletcher32 filters, and bytes to floats and back. They
 * are plain C, shaped so that compilers vectorise them for any processor. */
#ifndef WEIR_STORE_CODEC_H
#define WEIR_STORE_CODEC_H

#include "base/error.h"

/* Byte b of word i goes to planes[b * words + i], for words of four bytes. */
void weir_shuffle(uint8_t *restrict planes, const uint8_t *restrict bytes, size_t words);
void weir_unshuffle(uint8_t *restrict bytes, const uint8_t *restrict planes, size_t words);
/* Unshuffles floats and multiplies them, in one pass. */
void weir_unshuffle_scaled(float *restrict values, const uint8_t *restrict planes, size_t count,
                           float scale);

/* False unless every value is a whole number 0..255. */
bool weir_narrow_to_bytes(uint8_t *restrict bytes, const float *restrict values, size_t count);
void weir_widen_bytes(float *restrict values, const uint8_t *restrict bytes, size_t count,
                      float scale);

uint32_t weir_fletcher32(const uint8_t *bytes, size_t size_bytes);

#endif
