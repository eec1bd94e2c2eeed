/* A finished run's folder, opened to predict or to start from. docs/runs.md has the format.
 * weir_run_close is declared in weir.h. */
#ifndef WEIR_PIPELINE_RUN_RUN_H
#define WEIR_PIPELINE_RUN_RUN_H

#include "base/output.h"
#include "pipeline/prepare/imaging.h"
#include "pipeline/prepare/link.h"
#include "pipeline/run/safetensors.h"
#include "pipeline/series/forecast.h"

#define WEIR_RUN_FILE "run.json"
#define WEIR_MODEL_FILE "model.safetensors"
#define WEIR_BACKBONE_FILE "backbone.safetensors"
#define WEIR_EXAMPLES_FILE "examples.json"
#define WEIR_HISTORY_FILE "history.csv"
#define WEIR_CHECKPOINT_FILE "checkpoint.safetensors"
#define WEIR_SEEN_FILE "seen-rows.bin"
#define WEIR_EXPLANATION_FILE "explanation.json"
#define WEIR_REPORT_FILE "report.html"

#define WEIR_RUN_FILES                                                                             \
    "@(" WEIR_RUN_FILE "|" WEIR_MODEL_FILE "|" WEIR_HISTORY_FILE "|" WEIR_CHECKPOINT_FILE          \
    "|" WEIR_SEEN_FILE "|" WEIR_EXPLANATION_FILE "|" WEIR_REPORT_FILE "|" WEIR_BACKBONE_FILE       \
    "|" WEIR_EXAMPLES_FILE ")"

enum { WEIR_RUN_FORMAT = 2 };

extern const weir_output_kind weir_run_output;

struct weir_run {
    int format;
    json_t *settings, *result;
    json_t *validation; /* A confusion matrix or a sample of predictions, for the report. */
    json_t *seen;       /* What describes WEIR_SEEN_FILE; NULL in format 1. */
    weir_schema schema;
    weir_imaging_rule imaging; /* Without augmentation. */
    weir_forecast forecast;
    weir_model model;
    weir_loss loss;
    weir_scaling scaling;
    weir_link link;
    weir_arena scaling_memory; /* Of both. */
    weir_safetensors weights;
    int cut; /* Where the weights of WEIR_BACKBONE_FILE end, if it has that; otherwise 0. */
    char *folder;
    weir_run
        *next; /* A study's next fold or trial, whose predictions are averaged with this one's. */
};

/* The colour, as 0xRRGGBB, that the examples lay over the pixels of a class. The first has none. */
static inline unsigned weir_mask_tint(int class) {
    static const unsigned tints[] = {0xE6194B, 0x3CB44B, 0x4363D8, 0xFFE119, 0xF032E6,
                                     0x42D4F4, 0xF58231, 0x911EB4, 0xBFEF45, 0x9A6324};
    return tints[(class - 1) % WEIR_COUNT(tints)];
}

static inline bool weir_run_forecasts(const weir_run *run) { return run->forecast.horizon > 0; }

bool weir_run_exists(const char *path);
/* weir_run_open, for a path that holds one run. */
weir_status weir_run_open_one(weir_run **run, const char *path, weir_error *err);
/* How many runs are averaged: this one and those after it. */
int weir_run_folds(const weir_run *run);

/* The most heap memory that writing a run's files takes. */
size_t weir_run_save_bytes(const weir_schema *schema, const weir_model *model);

#endif
