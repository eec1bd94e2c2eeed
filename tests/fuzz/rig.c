/* What the targets share. */
#include <stdarg.h>

#include "ingest/ingest.h"
#include "pipeline/options.h"
#include "pipeline/train/train.h"
#include "tests/fuzz/fuzz.h"
#include "tests/scratch.h"

enum { ROWS = 12, SIDE = 6 };

const weir_context fuzz_context = {.budget_bytes = 40 << 20, .device = "cpu", .threads = 1};

/* Waiting for the disk would take most of the time. */
int fsync(int fd) {
    (void)fd;
    return 0;
}

void fuzz_abort(const char *format, ...) {
    va_list args;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
    abort();
}

bool fuzz_judge(weir_status status, const weir_error *err) {
    if (status == WEIR_OK) return true;
    size_t length = strlen(err->message);
    if (status != err->status || status == WEIR_ERR_IO || status == WEIR_ERR_MEMORY ||
        status == WEIR_ERR_DEVICE || length == 0 || weir_utf8_prefix(err->message, length) < length)
        fuzz_abort("refused with status %d: %s", status, err->message);
    return false;
}

fuzz_input *fuzz_new_seed(fuzz_seeds *seeds) {
    fuzz_require(seeds->count < FUZZ_MOST_SEEDS);
    return &seeds->inputs[seeds->count++];
}

void fuzz_add(fuzz_input *input, const void *bytes, size_t size) {
    fuzz_require(size <= FUZZ_MOST_BYTES - input->size);
    memcpy(input->bytes + input->size, bytes, size);
    input->size += size;
    input->bytes[input->size] = '\0';
}

void fuzz_write(const char *path, const void *bytes, size_t size) {
    unlink(path); /* Some file systems flush a file that is truncated and written again. */
    FILE *file = fopen(path, "wb");
    fuzz_require(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

void fuzz_remove(const char *path) {
    fuzz_require(!weir_path_exists(path) || remove_tree(path) == 0);
}

weir_ingest_options fuzz_ingest_options(void) {
    weir_ingest_options options = {0};
    weir_option_table_preset(&weir_ingest_table, &options.header);
    return options;
}

weir_train_options fuzz_train_options(const char *model) {
    weir_train_options options = {0};
    weir_option_table_preset(&weir_train_table, &options.header);
    options.model = model;
    options.epochs = 1;
    options.batch = 4;
    options.val = 0.25;
    return options;
}

weir_status fuzz_ingest(const char *source, const char *output, const weir_source_options *reading,
                        const weir_ingest_options *options, weir_error *err) {
    fuzz_remove(output);
    return weir_ingest_run(
        &(weir_ingest_job){&source, 1, output, NULL, reading, options, &fuzz_context}, err);
}

weir_status fuzz_train(weir_dataset *dataset, const char *output, const weir_train_options *options,
                       weir_error *err) {
    json_t *summary = NULL;
    weir_status status =
        weir_pipeline_train(dataset, output, options, &fuzz_context, &summary, err);
    json_decref(summary);
    return status;
}

weir_dataset *fuzz_table(void) {
    static weir_dataset *dataset;
    FILE *file = fopen("table.csv", "w");
    fuzz_require(file);
    fputs("size,colour,day,y\n", file);
    for (int row = 0; row < ROWS; row++)
        fprintf(file, "%d.5,%s,2024-02-%d,%d\n", row, row % 3 ? "red" : "blue", 10 + row, row % 2);
    fuzz_require(fclose(file) == 0);
    weir_error err;
    weir_ingest_options options = fuzz_ingest_options();
    options.target = (weir_list){1, {"y"}};
    fuzz_must(fuzz_ingest("table.csv", "table", &(weir_source_options){0}, &options, &err));
    weir_dataset_close(dataset);
    fuzz_must(weir_dataset_open(&dataset, "table", &err));
    return dataset;
}

weir_dataset *fuzz_images(void) {
    static weir_dataset *dataset;
    uint8_t images[16 + ROWS * SIDE * SIDE] = {0, 0, 8, 3, [7] = ROWS, [11] = SIDE, [15] = SIDE};
    uint8_t labels[8 + ROWS] = {0, 0, 8, 1, [7] = ROWS};
    for (int i = 16; i < WEIR_COUNT(images); i++) images[i] = (uint8_t)(i * 37);
    for (int row = 0; row < ROWS; row++) labels[8 + row] = row & 1;
    fuzz_write("images.idx", images, sizeof images);
    fuzz_write("labels.idx", labels, sizeof labels);
    weir_error err;
    weir_ingest_options options = fuzz_ingest_options();
    fuzz_must(fuzz_ingest("images.idx", "images", &(weir_source_options){.labels = "labels.idx"},
                          &options, &err));
    weir_dataset_close(dataset);
    fuzz_must(weir_dataset_open(&dataset, "images", &err));
    return dataset;
}

weir_dataset *fuzz_sequences(void) {
    static weir_dataset *dataset;
    uint8_t tokens[12 + ROWS * SIDE] = {0, 0, 8, 2, [7] = ROWS, [11] = SIDE};
    for (int i = 0; i < ROWS * SIDE; i++)
        tokens[12 + i] = (uint8_t)(i % SIDE > i / SIDE ? 0 : 1 + i % 3);
    fuzz_write("tokens.idx", tokens, sizeof tokens);
    weir_error err;
    weir_ingest_options options = fuzz_ingest_options();
    options.per_step = true;
    fuzz_must(fuzz_ingest("tokens.idx", "tokens", &(weir_source_options){.labels = "tokens.idx"},
                          &options, &err));
    weir_dataset_close(dataset);
    fuzz_must(weir_dataset_open(&dataset, "tokens", &err));
    return dataset;
}
