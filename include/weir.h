/* weir: a training pipeline whose memory stays level.
 *
 * A call that can fail returns a weir_status and, unless that is WEIR_OK, fills its weir_error.
 * The library never prints, exits or installs a signal handler unasked.
 *
 * Pointers passed in are borrowed for the call, and are not NULL unless a comment allows it. What
 * comes out through a `**` is the caller's, to be released by the function named beside it. Those
 * functions accept NULL, and a call that fails leaves a NULL as it was.
 *
 * Threads may make calls at the same time, and may share a dataset, a run, a summary and options
 * that none of them closes or changes.
 *
 * Programs compile against later releases, which only add: enums gain values, structs gain fields
 * and summaries gain keys. A release that changes a struct's layout has a new soname.
 */
#ifndef WEIR_H
#define WEIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEIR_API __attribute__((visibility("default")))

WEIR_API const char *weir_version(void);

/* ---- Failures ------------------------------------------------------------------------------- */

/* Take a value that is not listed here as a failure. */
typedef enum weir_status {
    WEIR_OK = 0,
    WEIR_ERR_USAGE = 1,    /* An option is unknown, out of range or at odds with another. */
    WEIR_ERR_INPUT = 2,    /* A source, dataset or run is not what the call needs. */
    WEIR_ERR_IO = 3,       /* The system refused a read or a write. */
    WEIR_ERR_DAMAGED = 4,  /* Something that weir stored has since changed. */
    WEIR_ERR_EXISTS = 5,   /* The output holds something else, or another process is writing it. */
    WEIR_ERR_BUDGET = 6,   /* The plan does not fit the budget. */
    WEIR_ERR_MEMORY = 7,   /* The system refused memory that the budget allowed. */
    WEIR_ERR_DEVICE = 8,   /* The device is missing or failed. */
    WEIR_ERR_DIVERGED = 9, /* The loss stopped being finite. */
    WEIR_STOPPED = 10,     /* A callback asked to stop; a training with an output saved there. */
} weir_status;

typedef struct weir_error {
    weir_status status;
    char message[2048]; /* UTF-8: the object, the cause and the way out. */
} weir_error;

/* ---- Options --------------------------------------------------------------------------------
 * Start an options struct from its weir_*_defaults(), then assign fields, or set them by the name
 * of their command-line flag, which `weir COMMAND --help` explains. NULL stands for the defaults.
 * Its header holds its kind and size, and a struct whose size is not the library's is refused. */

typedef enum weir_options_kind {
    WEIR_OPTIONS_CONTEXT,
    WEIR_OPTIONS_SOURCE,
    WEIR_OPTIONS_INGEST,
    WEIR_OPTIONS_TRAIN,
    WEIR_OPTIONS_PREDICT,
    WEIR_OPTIONS_SWEEP,
    WEIR_OPTIONS_LOADER,
} weir_options_kind;

typedef struct weir_options {
    uint32_t kind;
    uint32_t size_bytes;
} weir_options;

typedef struct weir_option_info {
    const char *name;       /* The flag without its dashes. */
    const char *value_name; /* NULL for a switch. */
    const char *preset;     /* The default as text; NULL where `help` describes it. */
    const char *group;
    const char *help;
} weir_option_info;

/* The values of a flag that may be repeated. */
enum { WEIR_LIST_CAPACITY = 32 };
typedef struct weir_list {
    int count;
    const char *items[WEIR_LIST_CAPACITY];
} weir_list;

/* What the weir_*_defaults() call. A binding without inline functions calls it itself. */
WEIR_API void weir_options_init(weir_options *options, weir_options_kind kind, size_t size_bytes);
/* Text is borrowed, so `value` must outlive `options`. A switch takes NULL, "true" or "false", and
 * a list grows by one value. */
WEIR_API weir_status weir_options_set(weir_options *options, const char *name, const char *value,
                                      weir_error *err);
/* NULL past the last option. It is never freed, and its place may differ in another release. */
WEIR_API const weir_option_info *weir_options_at(const weir_options *options, int index);

#define WEIR_DEFINE_DEFAULTS(function, type, kind)                                                 \
    static inline type function(void) {                                                            \
        type options;                                                                              \
        weir_options_init(&options.header, kind, sizeof options);                                  \
        return options;                                                                            \
    }

/* ---- The context: where work runs, within what, and who hears of it -------------------------- */

/* It and its texts last until the callback returns. Outside the stages that they are for, numbers
 * mean nothing and texts may be NULL. */
typedef struct weir_progress {
    /* "ingest", "verify", "stage", "wait", "survey", "train", "validate", "epoch", "sweep",
     * "trial", "features", "head", "predict" or "export". Later releases may add others. */
    const char *stage;
    const char *unit;    /* "bytes", "rows", "trials", "millitrials" or "tries" */
    int64_t done, total; /* Within the stage; a total of 0 is unknown. */
    int64_t resident_bytes;
    int64_t planned_bytes; /* 0 where there is no plan. */
    int epoch, epochs;     /* From 1; 0 outside training, and `epochs` without a total. */
    double loss;           /* In training, the mean over the epoch so far. */
    /* The stage "epoch" comes once as each epoch ends. Without validation these are NaN. With
     * `init` it first comes for epoch 0, the starting weights, whose `loss` is NaN. */
    double val_loss, val_metric;
    const char *metric; /* What val_metric measures. */
    bool best;          /* No earlier epoch, or trial, was as good. */
    /* The stage "trial" comes once as each trial of a sweep ends, with the scores above. */
    int trial;
    const char *state;    /* "done", "pruned", "diverged" or "too_big" */
    const char *settings; /* "lr=0.01 width=64" */
    int rank; /* In a distributed training. Only the first rank need show its progress. */
} weir_progress;

typedef enum weir_precision { WEIR_PRECISION_FP32, WEIR_PRECISION_TF32 } weir_precision;

typedef struct weir_context {
    weir_options header;
    int64_t budget_bytes;        /* --mem; 0 for the least of RAM and the job's limits. */
    int64_t device_budget_bytes; /* --gpu-mem; 0 for the card's size. */
    const char *device;          /* "auto", "cpu", "cuda" or "cuda:N" */
    weir_precision precision;
    int threads; /* 0 for the cores that this process may use. */
    /* Plans and budgets cover the whole process if true, and what weir adds to it if false. */
    bool owns_process;
    /* Both are called on the calling thread and may be NULL. `progress` returns false to stop. */
    void (*notice)(void *user, const char *message);
    bool (*progress)(void *user, const weir_progress *progress);
    void *user;
} weir_context;
WEIR_DEFINE_DEFAULTS(weir_context_defaults, weir_context, WEIR_OPTIONS_CONTEXT)

/* Makes a shard that is truncated while mapped an error instead of a crash. It installs a SIGBUS
 * handler, which passes every other fault on to the handler that was there before. */
WEIR_API void weir_guard_mappings(void);

/* ---- Summaries: what a call found, as the JSON object that --json prints --------------------- */

typedef struct weir_summary weir_summary;

/* The text belongs to the summary. */
WEIR_API const char *weir_summary_json(const weir_summary *summary);
/* The number at a dotted path such as "plan.host_bytes" or "shape.0", or NaN. */
WEIR_API double weir_summary_number(const weir_summary *summary, const char *path);
WEIR_API void weir_summary_free(weir_summary *summary);

/* The CPU, each card, and why CUDA is unavailable if it is. */
WEIR_API weir_status weir_devices(weir_summary **summary, weir_error *err);

/* ---- Datasets ------------------------------------------------------------------------------- */

typedef enum weir_task {
    WEIR_TASK_NONE,
    WEIR_TASK_REGRESSION,
    WEIR_TASK_CLASSIFICATION,
    WEIR_TASK_MULTILABEL, /* Each target is a label, which a row has (1) or lacks (0). */
} weir_task;
typedef enum weir_dtype { WEIR_DTYPE_FLOAT32, WEIR_DTYPE_UINT8 } weir_dtype;
typedef enum weir_date_order {
    WEIR_DATES_AUTO,
    WEIR_DATES_DMY,
    WEIR_DATES_MDY,
    WEIR_DATES_YMD
} weir_date_order;
typedef enum weir_fit { WEIR_FIT_AUTO, WEIR_FIT_STRETCH, WEIR_FIT_CROP, WEIR_FIT_PAD } weir_fit;

/* Bytes of the caller's, such as an array in memory, that stand in for the file `name`. */
typedef struct weir_virtual_file {
    const char *name;
    /* `offset` is 0, or where the last read ended. Returns the number of bytes given: 0 at the end,
     * or -1 to fail the call. Any thread may call it, but never two at once. */
    int64_t (*read)(void *user, int64_t offset, void *bytes, size_t size_bytes);
    void *user;
} weir_virtual_file;

/* Of Arrow's C stream interface, which any Arrow library defines. Its batches are structs of
 * columns. weir releases each batch before it asks for the next, and then the stream. */
struct ArrowArrayStream;

/* Columns of the caller's, such as a DataFrame's, that stand in for the file `name`. */
typedef struct weir_virtual_table {
    const char *name;
    /* Starts a stream at the first row, on the calling thread. Returns false to fail the call. */
    bool (*open)(void *user, struct ArrowArrayStream *stream);
    void *user;
    bool once; /* It can be opened only once, so an ingest keeps a copy beside its output. */
} weir_virtual_table;

/* Reads Parquet and Feather files with an Arrow library of the caller's, in place of weir's. */
typedef struct weir_file_reader {
    /* It is called on the calling thread. Until the stream is released, it may keep `*held_bytes`
     * at the memory that it uses, which then counts against the budget. */
    weir_status (*open)(void *user, const char *path, struct ArrowArrayStream *stream,
                        int64_t *held_bytes, weir_error *err);
    void *user;
} weir_file_reader;

/* How a source file is read, whether to ingest it or to predict on it. */
typedef struct weir_source_options {
    weir_options header;
    const char *delimiter, *decimal; /* NULL to tell them from the file. */
    const char *encoding;
    weir_list na;
    weir_list not_na; /* Cells that are values, although they look like marks of missing ones. */
    weir_date_order date_order;
    bool no_header;
    int header_line, data_line; /* Of the names and of the first row, from 1; 0 to find them. */
    bool skip_bad;
    const char *labels; /* A table for images; another array for an array. */
    /* Tables and .npy arrays that a source or `labels` may name. */
    const weir_virtual_file *virtual_files;
    int virtual_file_count;
    /* Tables that a source may name. */
    const weir_virtual_table *virtual_tables;
    int virtual_table_count;
    const weir_file_reader *file_reader; /* NULL for weir's own. */
    const char *weight; /* NULL, or the column of a table that has the rows' weights. */
    const char *masks;  /* NULL, or a folder or an archive with a mask for each image. */
} weir_source_options;
WEIR_DEFINE_DEFAULTS(weir_source_defaults, weir_source_options, WEIR_OPTIONS_SOURCE)

/* What an array's rows are, where their values leave that open. */
typedef enum weir_array_kind {
    WEIR_ARRAY_KIND_AUTO,
    WEIR_ARRAY_KIND_SIGNAL, /* (steps) or (steps, channels) */
    WEIR_ARRAY_KIND_TOKENS, /* (steps) */
} weir_array_kind;

typedef struct weir_ingest_options {
    weir_options header;
    weir_list target, drop, categorical; /* Columns by name or number; commas separate several. */
    const char *like;                    /* A dataset or run whose columns to take. */
    weir_task task;                      /* WEIR_TASK_NONE to tell it from the target. */
    weir_dtype dtype;
    double scale;        /* What the feed multiplies an array by; 0 to tell it from the range. */
    int64_t shard_bytes; /* --shard-size */
    bool overwrite;
    bool append; /* Add the rows to the dataset that is there, if one is. */
    /* Of images. What is left unset is taken from `like`, or else from the images. */
    const char *size; /* "WxH" or "N" */
    weir_fit fit;
    int channels;
    const char *group; /* A column; rows that agree in it stay on one side of every split. */
    weir_list time;    /* The columns that order the rows, or "row" for the source's own order. */
    int class_depth; /* How many levels of folders name an image's class; 0 to tell it from them. */
    weir_array_kind kind;
    bool per_step; /* Labels of (rows, steps) are one target for each step. */
} weir_ingest_options;
WEIR_DEFINE_DEFAULTS(weir_ingest_defaults, weir_ingest_options, WEIR_OPTIONS_INGEST)

/* Writes the dataset folder `output`, whole or not at all. A source of "-" is standard input. */
WEIR_API weir_status weir_ingest(const char *const *sources, int source_count, const char *output,
                                 const weir_source_options *reading,
                                 const weir_ingest_options *options, const weir_context *context,
                                 weir_error *err);

typedef struct weir_dataset weir_dataset;

/* `path` is a dataset's folder or one of its shards. */
WEIR_API weir_status weir_dataset_open(weir_dataset **dataset, const char *path, weir_error *err);
WEIR_API void weir_dataset_close(weir_dataset *dataset);
/* Shape, columns, classes, shards, sizes, and the first `head_rows` rows decoded. */
WEIR_API weir_status weir_dataset_describe(weir_dataset *dataset, int head_rows,
                                           weir_summary **summary, weir_error *err);
/* Checks every stored byte against its checksum and decodes every chunk. */
WEIR_API weir_status weir_dataset_verify(weir_dataset *dataset, const weir_context *context,
                                         weir_error *err);

/* Draws labelled samples of a dataset of images into the PNG file `path`. The summary, which may be
 * NULL, is weir_dataset_describe's, and lists them under "sheet". */
WEIR_API weir_status weir_dataset_sheet(weir_dataset *dataset, const char *path, int head_rows,
                                        const weir_context *context, weir_summary **summary,
                                        weir_error *err);

/* ---- Training ------------------------------------------------------------------------------- */

typedef enum weir_optimizer {
    WEIR_OPTIMIZER_SGD,
    WEIR_OPTIMIZER_ADAM,
    WEIR_OPTIMIZER_ADAMW,
    WEIR_OPTIMIZER_RMSPROP,
    WEIR_OPTIMIZER_ADADELTA,
    WEIR_OPTIMIZER_NADAM,
    WEIR_OPTIMIZER_ADAMAX,
    WEIR_OPTIMIZER_ADAGRAD,
} weir_optimizer;

typedef enum weir_loss {
    WEIR_LOSS_AUTO, /* MSE for regression, and a cross-entropy for classes and labels. */
    WEIR_LOSS_MSE,
    WEIR_LOSS_MAE,
    WEIR_LOSS_HUBER,
    WEIR_LOSS_CROSS_ENTROPY,
    WEIR_LOSS_PINBALL, /* For `quantiles`, and their default. */
    WEIR_LOSS_POISSON,
    WEIR_LOSS_BINARY_CROSS_ENTROPY,
} weir_loss;

/* What a model from a Keras file is fed. The last five are for pixels. */
typedef enum weir_feeding {
    WEIR_FEEDING_AUTO,     /* What the file calls for. */
    WEIR_FEEDING_PREPARED, /* As any other model is: standardised, or times the dataset's scale. */
    WEIR_FEEDING_RAW,      /* The source's own values. */
    WEIR_FEEDING_UNIT,     /* 0..1 */
    WEIR_FEEDING_BYTES,    /* 0..255 */
    WEIR_FEEDING_SIGNED,   /* -1..1 */
    WEIR_FEEDING_IMAGENET, /* Standardised by ImageNet's means and deviations. */
    WEIR_FEEDING_CAFFE,    /* BGR of 0..255, less ImageNet's means. */
} weir_feeding;

typedef enum weir_schedule {
    WEIR_SCHEDULE_AUTO = -1, /* A cosine where a recipe applies, and otherwise constant. */
    WEIR_SCHEDULE_CONSTANT,
    WEIR_SCHEDULE_COSINE,
    WEIR_SCHEDULE_PLATEAU,
} weir_schedule;

typedef enum weir_metric {
    WEIR_METRIC_LOSS,
    WEIR_METRIC_ACCURACY,
    WEIR_METRIC_AUC,
    WEIR_METRIC_F1,
    WEIR_METRIC_RMSE,
    WEIR_METRIC_MAE,
    WEIR_METRIC_PR_AUC, /* Average precision. */
    WEIR_METRIC_DICE,   /* These two are for masks. */
    WEIR_METRIC_IOU,
} weir_metric;

/* How much time the default model of a table may take. */
typedef enum weir_effort {
    WEIR_EFFORT_AUTO, /* Normal, where no model is named. */
    WEIR_EFFORT_FAST,
    WEIR_EFFORT_NORMAL,
    WEIR_EFFORT_BEST,
} weir_effort;

typedef enum weir_split_kind {
    WEIR_SPLIT_AUTO = -1, /* By group if there are groups, else by time if rows have an order. */
    WEIR_SPLIT_RANDOM,
    WEIR_SPLIT_TAIL,
    WEIR_SPLIT_TIME,
    WEIR_SPLIT_GROUP,
    WEIR_SPLIT_GIVEN, /* The val set that the dataset came with, which AUTO takes before all. */
} weir_split_kind;

/* A field that is negative by default takes the default that its comment gives. */
typedef struct weir_train_options {
    weir_options header;
    const char *model; /* Layers in order, a preset, "@FILE" or a Keras file. */
    weir_optimizer optimizer;
    weir_schedule schedule;
    weir_loss loss;
    weir_metric metric;
    double lr; /* The optimiser's own, or a lower one with `init`. */
    double momentum;
    double weight_decay;      /* 0.004 for AdamW, otherwise 0. */
    const char *class_weight; /* NULL, "balanced" or "NAME=WEIGHT,..." */
    int batch;
    int epochs;   /* 0: until validation stops improving, or a total that suits the rows. */
    int patience; /* With `epochs`, no early stopping. */
    weir_split_kind split;
    int64_t seed;
    int64_t split_seed; /* `seed`. */
    double val;         /* 0.1, unless `val_data` or `fold` is given. */
    const char *val_data;
    const char *fold;          /* NULL or "I/K" */
    int64_t window_bytes;      /* --window */
    const char *augment;       /* NULL, "none", or steps between commas: "flip,rotate:10". */
    const char *resize;        /* NULL, "WxH" or "N" */
    double checkpoint_minutes; /* --checkpoint-every */
    bool dry_run;
    bool overwrite;
    const char *init;  /* NULL, or a hub's folder, a Keras or safetensors file, or a run. */
    bool freeze;       /* Only the last layer is trained. */
    const char *stage; /* NULL, or a local folder that the datasets are first copied to. */
    bool distributed;  /* Every process of the MPI job makes the same call. */
    int ranks; /* How many those must be; 0 for any number. A dry run then plans without MPI. */
    const char *positive; /* Of two classes, the one that F1 and PR-AUC are of; NULL: the rarer. */
    weir_feeding feed;
    /* Either of these two makes it a forecast. */
    int lookback;          /* 0: weir chooses. */
    int horizon;           /* 0: one step. */
    weir_list known;       /* The columns whose future values are known. */
    const char *quantiles; /* NULL, or levels between commas, such as "0.1,0.5,0.9". */
    /* With no `model`, a table's recipe fills in these, and `lr`, `batch` and the like. */
    weir_effort effort;
    int members;    /* 0: one. */
    int bag;        /* 0: none. */
    double average; /* 0, or 0.25 for the default forecaster. */
    double beta2;   /* The optimiser's own. */
    /* With `init` for photos and no `lr`, a recipe fills in the last three. */
    int unfreeze;       /* The last blocks that are trained; 0 for all. */
    bool autoencoder;   /* The model learns to give its input again. */
    bool head_first;    /* A new last layer is first trained alone. */
    double warmup;      /* Epochs; 0. */
    double layer_decay; /* 1. */
} weir_train_options;
WEIR_DEFINE_DEFAULTS(weir_train_defaults, weir_train_options, WEIR_OPTIONS_TRAIN)

/* Trains into the run folder `output`, or carries on with the same training there. With a NULL
 * `output` nothing is written, and `overwrite` and `checkpoint_minutes` are refused. `summary` may
 * be NULL. Of a distributed training's ranks, the first writes and gets the summary; the others'
 * hold only "rank", and a failure that all share leaves their message empty. WEIR_EFFORT_BEST makes
 * it a study that ends in an ensemble, with weir_sweep's folder and summary. */
WEIR_API weir_status weir_train(weir_dataset *dataset, const char *output,
                                const weir_train_options *options, const weir_context *context,
                                weir_summary **summary, weir_error *err);

/* ---- Studies: many trainings in the memory of a few ------------------------------------------ */

typedef enum weir_prune { WEIR_PRUNE_NONE, WEIR_PRUNE_HALVING } weir_prune;

typedef struct weir_sweep_options {
    weir_options header;
    weir_list models; /* --model. Each may hold {NAME}s. With none, the training's is taken. */
    weir_list vary;   /* NAME=a,b,c, NAME=LO:HI, NAME=log:LO:HI or NAME=int:LO:HI */
    int trials;       /* To draw at random; 0 for the whole grid. */
    int folds;        /* 0 for no cross-validation. */
    int repeats;
    weir_prune prune;
    const char *part; /* NULL, or "I/N" for one of N processes that share the study. */
    bool paired;      /* Trial I takes value I of each list, in place of the grid. */
    bool ensemble;    /* best/ is a weighted mean of the leading trials. */
} weir_sweep_options;
WEIR_DEFINE_DEFAULTS(weir_sweep_defaults, weir_sweep_options, WEIR_OPTIONS_SWEEP)

/* Runs the study in the folder `output`, or carries on with the same study there. `training` holds
 * what the trials share, and under its `dry_run` the output may be NULL. So may `summary`. Fails
 * with WEIR_ERR_BUDGET if no trial fits, and with WEIR_ERR_DIVERGED if none succeeds. */
WEIR_API weir_status weir_sweep(weir_dataset *dataset, const char *output,
                                const weir_train_options *training,
                                const weir_sweep_options *options, const weir_context *context,
                                weir_summary **summary, weir_error *err);

/* ---- The loader: weir's batches for another program's model ---------------------------------- */

typedef struct weir_loader_options {
    weir_options header;
    bool in_order;   /* Training rows come as they are stored, and not shuffled. */
    bool validation; /* The validation rows, in order, in place of the training rows. */
    /* This process reads share `rank`, from 0, of `world_size` equal shares of each epoch's
     * training rows. The few rows that are left over sit that epoch out. Validation rows are not
     * shared out. */
    int rank, world_size;
    double scale; /* What stored pixels are multiplied by, or 0 for the dataset's own scale. */
} weir_loader_options;
WEIR_DEFINE_DEFAULTS(weir_loader_defaults, weir_loader_options, WEIR_OPTIONS_LOADER)

/* In host memory, or in the card's if the context names one. Nothing changes it until it is
 * released, which any thread may do, also after its loader is closed. Targets for each step have an
 * axis of "target_steps" after the rows; a step that has none holds NaN, or the class -100. */
typedef struct weir_batch {
    int rows;
    float *x;            /* (rows, shape), prepared as for weir's own models. */
    float *targets;      /* (rows, targets) in their own units, or labels; NULL for classes. */
    int64_t *classes;    /* (rows): places among the sorted classes; otherwise NULL. */
    double *targets_f64; /* `targets` in full, if one has an offset; otherwise NULL. */
    float *weights;      /* (rows), if the rows have weights, over their mean; otherwise NULL. */
} weir_batch;

typedef struct weir_loader weir_loader;

/* Of `training` it takes the batch, the seed and the flags of the group "data", and holds no rows
 * out unless they say so. The device "auto" is the CPU. The dataset must outlive the loader, which
 * serves one thread at a time and only the process that opened it. The summary, which may be NULL,
 * has "rows", "batch", "batches", "shape", "targets", "target_type", "classes", "scaling",
 * "derived", "far_cells", "device" and "plan". */
WEIR_API weir_status weir_loader_open(weir_loader **loader, weir_dataset *dataset,
                                      const weir_train_options *training,
                                      const weir_loader_options *options,
                                      const weir_context *context, weir_summary **summary,
                                      weir_error *err);
WEIR_API void weir_loader_close(weir_loader *loader);
/* Batch `index` of `epoch`, both from 0. The batches that follow the last one read are ready. */
WEIR_API weir_status weir_loader_read(weir_loader *loader, int epoch, int64_t index,
                                      weir_batch **batch, weir_error *err);
WEIR_API void weir_batch_release(weir_batch *batch);

/* ---- Keras models, which the caller feeds and steps ------------------------------------------ */

typedef struct weir_keras weir_keras;

/* The Keras classes that weir knows, in groups, with the arguments that it honours. */
WEIR_API weir_status weir_keras_supported(weir_summary **summary, weir_error *err);

/* Plans and opens a model for one thread at a time. docs/keras-library.md has the JSON of `request`
 * and of the summary. Whatever weir cannot do as Keras does is refused in one WEIR_ERR_USAGE. */
WEIR_API weir_status weir_keras_open(weir_keras **model, const char *request,
                                     const weir_context *context, weir_summary **summary,
                                     weir_error *err);
WEIR_API void weir_keras_close(weir_keras *model);

/* One of the summary's "variables" if `moment` is 0, and otherwise one of the optimiser's moments
 * for it. The values lie as they do in Keras. Variable -1 stands for the optimiser's scalars. */
WEIR_API weir_status weir_keras_write(weir_keras *model, int variable, int moment,
                                      const float *values, int64_t count, weir_error *err);
WEIR_API weir_status weir_keras_read(weir_keras *model, int variable, int moment, float *values,
                                     int64_t count, weir_error *err);
/* Sets the optimiser's count of steps and, unless that follows a schedule, its rate. */
WEIR_API weir_status weir_keras_set_optimizer(weir_keras *model, int64_t steps, double rate,
                                              weir_error *err);

/* The caller writes up to "slot_rows" rows to `*inputs`, starts them, and then finishes them. The
 * next rows may be written in between. `*outputs` holds until the next finish, and `*penalty` is
 * the weights' regularisation, as a mean over the rows. */
WEIR_API weir_status weir_keras_inputs(weir_keras *model, float **inputs, weir_error *err);
WEIR_API weir_status weir_keras_start(weir_keras *model, int rows, bool training, weir_error *err);
WEIR_API weir_status weir_keras_finish(weir_keras *model, const float **outputs, double *penalty,
                                       weir_error *err);

/* The `count` rows from place `first` on in a shuffled order of `rows`, which takes no memory. */
WEIR_API void weir_keras_shuffle(uint64_t seed, int64_t rows, int64_t first, int count,
                                 int64_t *order);

/* ---- Using a trained model ------------------------------------------------------------------ */

typedef struct weir_run weir_run;

/* `path` is a run, or a study, which stands for its best trial and averages that trial's folds. */
WEIR_API weir_status weir_run_open(weir_run **run, const char *path, weir_error *err);
WEIR_API void weir_run_close(weir_run *run);
/* Its "settings" and "result", the names of its "features", "targets" and sorted "classes", a
 * "digest" that changes with any weight, and the "target_type" that predictions need: "float32", or
 * "float64" if a target has an offset. The "result" of a study with folds is their mean. */
WEIR_API weir_status weir_run_describe(const weir_run *run, weir_summary **summary,
                                       weir_error *err);
/* The history of the one run at `path`: for each column of history.csv, a list by epoch. */
WEIR_API weir_status weir_run_history(const char *path, weir_summary **summary, weir_error *err);
/* Copies what weir_run_open would find at `path` to the folder `output`, whole or not at all. */
WEIR_API weir_status weir_run_copy(const char *path, const char *output, bool overwrite,
                                   weir_error *err);

typedef struct weir_predict_options {
    weir_options header;
    weir_list keep;   /* Input columns to copy in front of the prediction. */
    const char *name; /* The prediction's heading. */
    bool proba;
    bool as_typed; /* Cells get no apostrophe, even if a spreadsheet would run them. */
    bool features; /* The last hidden layer, in place of the predictions. */
} weir_predict_options;
WEIR_DEFINE_DEFAULTS(weir_predict_defaults, weir_predict_options, WEIR_OPTIONS_PREDICT)

/* Writes CSV with a row for each row of `input`, a dataset or anything that ingest reads: to the
 * file `output`, whole or not at all, or to `stream` if `output` is NULL. `summary` may be NULL.
 * For a model of masks, `output` is a new folder, which gets that CSV and a PNG for each row. */
WEIR_API weir_status weir_predict(const weir_run *run, const char *input, const char *output,
                                  FILE *stream, const weir_source_options *reading,
                                  const weir_predict_options *options, const weir_context *context,
                                  weir_summary **summary, weir_error *err);

/* The same predictions as numbers. `take` gets each row's targets, with each one's quantiles side
 * by side if it has any, or the probabilities of the sorted classes or of the labels. It gets them
 * in order and on the calling thread, and returns false to stop. */
WEIR_API weir_status weir_predict_values(const weir_run *run, const char *input,
                                         const weir_source_options *reading,
                                         const weir_context *context,
                                         bool (*take)(void *user, const float *values, int count),
                                         void *user, weir_error *err);

/* Likewise, with the detail that a float loses of a target with an offset, such as a timestamp. */
WEIR_API weir_status weir_predict_values_f64(
    const weir_run *run, const char *input, const weir_source_options *reading,
    const weir_context *context, bool (*take)(void *user, const double *values, int count),
    void *user, weir_error *err);
/* The same for each row's features: the last hidden layer, or an autoencoder's narrowest. */
WEIR_API weir_status weir_predict_features(const weir_run *run, const char *input,
                                           const weir_source_options *reading,
                                           const weir_context *context,
                                           bool (*take)(void *user, const float *values, int count),
                                           void *user, weir_error *err);

/* Scores the model on `input`, beside a model that ignores its features. */
WEIR_API weir_status weir_eval(const weir_run *run, const char *input,
                               const weir_source_options *reading, const weir_context *context,
                               weir_summary **summary, weir_error *err);

/* Measures how much the run or study in the folder `path` depends on each column of `input`, and
 * how its predictions follow the leading ones. The folder keeps the result for weir_report. */
WEIR_API weir_status weir_explain(const char *path, const char *input,
                                  const weir_source_options *reading, const weir_context *context,
                                  weir_summary **summary, weir_error *err);

/* Writes the model to the file `output`, whole or not at all: for Keras if that ends in ".keras",
 * and otherwise as ONNX. It takes values as a source holds them and gives what weir_predict does.
 * `summary`, which may be NULL, lists both. */
WEIR_API weir_status weir_export(const weir_run *run, const char *output,
                                 const weir_context *context, weir_summary **summary,
                                 weir_error *err);

/* Writes a run, or a study at any stage, as one HTML page: to the file `output`, or else to
 * `stream`, or if both are NULL to report.html in the folder `path`. `summary` may be NULL. */
WEIR_API weir_status weir_report(const char *path, const char *output, FILE *stream,
                                 weir_summary **summary, weir_error *err);

#undef WEIR_DEFINE_DEFAULTS

#ifdef __cplusplus
}
#endif
#endif
