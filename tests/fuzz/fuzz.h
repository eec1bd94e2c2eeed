/* Fuzzing the parsers. A target takes any bytes through a parser and on into what uses its result.
 * It aborts if a promise is broken, and leaves the rest to the sanitizers. libfuzzer.c drives the
 * targets for as long as one likes, and test_fuzz.c for a few seeded mutations. Both work in the
 * current folder, where the last attempt's files stay. */
#ifndef WEIR_TESTS_FUZZ_FUZZ_H
#define WEIR_TESTS_FUZZ_FUZZ_H

#include <string.h>

#include "store/dataset.h"

enum { FUZZ_MOST_BYTES = 8192, FUZZ_MOST_SEEDS = 64 };

typedef struct fuzz_input {
    size_t size;
    char bytes[FUZZ_MOST_BYTES + 1]; /* With a NUL after them. */
} fuzz_input;

typedef struct fuzz_seeds {
    int count;
    fuzz_input inputs[FUZZ_MOST_SEEDS];
} fuzz_seeds;

typedef struct fuzz_target {
    const char *name;
    /* Makes the files that attempts need, and inputs that must be accepted. */
    void (*prepare)(fuzz_seeds *seeds);
    bool (*attempt)(const fuzz_input *input); /* False if it was refused. */
    const char *words;                        /* Worth inserting, with spaces between. */
} fuzz_target;

extern const fuzz_target fuzz_csv, fuzz_series, fuzz_arrow, fuzz_npy, fuzz_idx, fuzz_bmp,
    fuzz_netpbm, fuzz_tiff, fuzz_archive, fuzz_spec, fuzz_shard, fuzz_safetensors, fuzz_checkpoint,
    fuzz_run, fuzz_forecast, fuzz_keras, fuzz_keras_file, fuzz_hub, fuzz_augment, fuzz_tags;

#ifdef FUZZ_ARCHIVES
#define FUZZ_OPTIONAL_TARGETS &fuzz_archive,
#else
#define FUZZ_OPTIONAL_TARGETS
#endif
#define FUZZ_TARGETS                                                                               \
    FUZZ_OPTIONAL_TARGETS &fuzz_csv, &fuzz_series, &fuzz_arrow, &fuzz_npy, &fuzz_idx, &fuzz_bmp,   \
        &fuzz_netpbm, &fuzz_tiff, &fuzz_spec, &fuzz_shard, &fuzz_safetensors, &fuzz_checkpoint,    \
        &fuzz_run, &fuzz_forecast, &fuzz_keras, &fuzz_keras_file, &fuzz_hub, &fuzz_augment,        \
        &fuzz_tags

/* mutate.c: one change, which is a function of `key`. */
void fuzz_mutate(fuzz_input *input, const char *words, uint64_t key);

/* rig.c */
_Noreturn WEIR_PRINTF(1) void fuzz_abort(const char *format, ...);
#define fuzz_require(condition)                                                                    \
    ((condition) ? (void)0 : fuzz_abort("%s:%d: %s", __FILE__, __LINE__, #condition))
/* These two expect a weir_error called `err` in scope. A refusal must blame the input. */
#define fuzz_must(call) ((call) == WEIR_OK ? (void)0 : fuzz_abort("%s: %s", #call, err.message))
#define fuzz_accepts(call) fuzz_judge(call, &err)
bool fuzz_judge(weir_status status, const weir_error *err);

fuzz_input *fuzz_new_seed(fuzz_seeds *seeds);
void fuzz_add(fuzz_input *input, const void *bytes, size_t size);
#define fuzz_add_literal(input, text) fuzz_add(input, text, sizeof(text) - 1)
void fuzz_write(const char *path, const void *bytes, size_t size);
void fuzz_remove(const char *path);

/* One thread, and a budget that keeps attempts quick. */
extern const weir_context fuzz_context;
weir_ingest_options fuzz_ingest_options(void);
weir_train_options fuzz_train_options(const char *model);
weir_status fuzz_ingest(const char *source, const char *output, const weir_source_options *reading,
                        const weir_ingest_options *options, weir_error *err);
/* `output` may be NULL. */
weir_status fuzz_train(weir_dataset *dataset, const char *output, const weir_train_options *options,
                       weir_error *err);
/* Twelve rows in two classes, kept open: from "table.csv", and images of 6x6x1. */
weir_dataset *fuzz_table(void);
weir_dataset *fuzz_images(void);
weir_dataset *fuzz_sequences(void); /* Padded tokens, with a class for each step. */

#endif
