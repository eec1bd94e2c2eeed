/* What a run leaves: weights given to --init, a checkpoint to resume, and run.json to predict with.
 * Seals are made good, so that the checks behind them are reached. */
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "ingest/ingest.h"
#include "pipeline/predict/predict.h"
#include "pipeline/report/report.h"
#include "pipeline/run/run.h"
#include "pipeline/train/train.h"
#include "tests/fuzz/fuzz.h"

#define MODEL "dense:2,batchnorm,dense"
#define OPENING "{\"__metadata__\":{\"checksum\":\""

enum { LENGTH_BYTES = 8, SEAL_AT = LENGTH_BYTES + sizeof OPENING - 1, SEAL_BYTES = 16 };

static weir_dataset *dataset;

/* A header length of 0 stands for the true one: the header then ends at a NUL, which is dropped. */
static void write_sealed(const char *path, const fuzz_input *input) {
    fuzz_input file = *input;
    if (file.size > LENGTH_BYTES && memcmp(file.bytes, &(uint64_t){0}, LENGTH_BYTES) == 0) {
        uint64_t length = strlen(file.bytes + LENGTH_BYTES);
        char *end = file.bytes + LENGTH_BYTES + length;
        memcpy(file.bytes, &length, LENGTH_BYTES);
        if (end < file.bytes + file.size) memmove(end, end + 1, file.bytes + --file.size - end);
    }
    if (file.size >= SEAL_AT + SEAL_BYTES &&
        memcmp(file.bytes + LENGTH_BYTES, OPENING, sizeof OPENING - 1) == 0) {
        char seal[SEAL_BYTES + 1];
        memset(file.bytes + SEAL_AT, '0', SEAL_BYTES);
        snprintf(seal, sizeof seal, "%016" PRIx64, (uint64_t)XXH3_64bits(file.bytes, file.size));
        memcpy(file.bytes + SEAL_AT, seal, SEAL_BYTES);
    }
    fuzz_write(path, file.bytes, file.size);
}

/* Times differ from run to run, and seeds must not. */
static void add_timeless(fuzz_input *seed, const char *text) {
    for (const char *key = NULL; (key = strstr(text, "_seconds"));) {
        const char *number = strchr(key, ':') + 1;
        fuzz_add(seed, text, number - text);
        fuzz_add_literal(seed, "1.5");
        text = number + strcspn(number, ",}");
    }
    size_t length = strlen(text);
    while (length > 0 && text[length - 1] == ' ') length--; /* Padding, which goes with them. */
    fuzz_add(seed, text, length);
}

static void add_unsealed(fuzz_seeds *seeds, const char *path) {
    weir_error err;
    char *bytes = NULL;
    size_t size = 0;
    uint64_t length = 0;
    fuzz_must(weir_file_read(path, FUZZ_MOST_BYTES, &bytes, &size, &err));
    fuzz_input *seed = fuzz_new_seed(seeds);
    fuzz_add(seed, &length, LENGTH_BYTES);
    memcpy(&length, bytes, LENGTH_BYTES);
    memset(bytes + SEAL_AT, '0', SEAL_BYTES);
    char *header = strndup(bytes + LENGTH_BYTES, length);
    fuzz_require(header);
    add_timeless(seed, header);
    free(header);
    fuzz_add(seed, "", 1);
    fuzz_add(seed, bytes + LENGTH_BYTES + length, size - LENGTH_BYTES - length);
    free(bytes);
}

static void train_run(weir_train_options options) {
    weir_error err;
    fuzz_remove("run");
    fuzz_remove("run.partial");
    fuzz_must(fuzz_train(dataset, "run", &options, &err));
}

/* ---- safetensors ---------------------------------------------------------------------------- */

static void prepare_safetensors(fuzz_seeds *seeds) {
    dataset = fuzz_table();
    train_run(fuzz_train_options("dense:2,dense"));
    add_unsealed(seeds, "run/" WEIR_MODEL_FILE);
    fuzz_add_literal(
        fuzz_new_seed(seeds),
        "\0\0\0\0\0\0\0\0{\"__metadata__\":{\"format\":\"pt\"},"
        "\"dense_1.kernel\":{\"dtype\":\"F16\",\"shape\":[4,2],\"data_offsets\":[0,16]},"
        "\"dense_1.bias\":{\"dtype\":\"BF16\",\"shape\":[2],\"data_offsets\":[16,20]},"
        "\"dense_2.kernel\":{\"dtype\":\"F16\",\"shape\":[2,2],\"data_offsets\":[20,28]},"
        "\"dense_2.bias\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[28,36]}}\0"
        "a1b2c3d4e5f6g7h8i9j:k1l2m3n4abc>def>");
}

static bool attempt_safetensors(const fuzz_input *input) {
    weir_error err;
    weir_train_options options = fuzz_train_options("dense:2,dense");
    options.init = "input";
    write_sealed(options.init, input);
    return fuzz_accepts(fuzz_train(dataset, NULL, &options, &err));
}

const fuzz_target fuzz_safetensors = {
    "safetensors", prepare_safetensors, attempt_safetensors,
    "F BF I conv1.weight fc.weight weir \"weir\":\"{\\\"imagenet\\\":true}\", [] {} null 1, \"\""};

/* ---- A checkpoint --------------------------------------------------------------------------- */

static weir_train_options resumed_options(int epochs) {
    weir_train_options options = fuzz_train_options(MODEL);
    options.epochs = epochs;
    options.patience = 2;
    options.schedule = WEIR_SCHEDULE_PLATEAU;
    return options;
}

static void prepare_checkpoint(fuzz_seeds *seeds) {
    dataset = fuzz_table();
    for (int epochs = 1; epochs <= 2; epochs++) {
        train_run(resumed_options(epochs));
        add_unsealed(seeds, "run/" WEIR_CHECKPOINT_FILE);
    }
}

static bool attempt_checkpoint(const fuzz_input *input) {
    weir_error err;
    weir_run *run = NULL;
    weir_train_options options = resumed_options(3);
    fuzz_remove("run");
    fuzz_remove("run.partial");
    fuzz_require(mkdir("run.partial", 0777) == 0);
    write_sealed("run.partial/" WEIR_CHECKPOINT_FILE, input);
    if (!fuzz_accepts(fuzz_train(dataset, "run", &options, &err))) return false;
    fuzz_must(weir_run_open_one(&run, "run", &err));
    int epochs = weir_json_int_at(run->result, "epochs");
    int best_epoch = weir_json_int_at(run->result, "best_epoch");
    fuzz_require(1 <= best_epoch && best_epoch <= epochs && epochs <= options.epochs);
    weir_run_close(run);
    return true;
}

const fuzz_target fuzz_checkpoint = {"checkpoint", prepare_checkpoint, attempt_checkpoint,
                                     "true false null [] {} F BF rows steps window epochs"};

/* ---- run.json ------------------------------------------------------------------------------- */

static void add_run(fuzz_seeds *seeds, weir_train_options options) {
    weir_error err;
    json_t *json = NULL;
    train_run(options);
    fuzz_must(weir_json_load("run/" WEIR_RUN_FILE, WEIR_RUN_FORMAT, &json, &err));
    json_object_del(json_object_get(json, "result"), "plan"); /* It is long, and varies. */
    char *text = json_dumps(json, JSON_COMPACT);
    add_timeless(fuzz_new_seed(seeds), text);
    free(text);
    json_decref(json);
}

static void prepare_run(fuzz_seeds *seeds) {
    dataset = fuzz_table();
    add_run(seeds, fuzz_train_options(MODEL));
}

static void prepare_forecast(fuzz_seeds *seeds) {
    static const char table[] = "day,colour,size\n2024-02-01,red,1.5\n2024-02-02,blue,4\n"
                                "2024-02-03,red,2\n2024-02-05,red,\n2024-02-06,blue,7\n"
                                "2024-02-07,red,3\n2024-02-08,blue,9\n2024-02-09,red,5\n";
    weir_error err;
    fuzz_write("table.csv", table, sizeof table - 1);
    weir_ingest_options ingesting = fuzz_ingest_options();
    ingesting.target = (weir_list){1, {"size"}};
    ingesting.time = (weir_list){1, {"day"}};
    const char *source = "table.csv";
    const weir_context roomy = {.budget_bytes = 64 << 20, .threads = 1}; /* Times take more. */
    const weir_source_options reading = {0};
    const weir_ingest_job job = {&source, 1, "series", NULL, &reading, &ingesting, &roomy};
    fuzz_must(weir_ingest_run(&job, &err));
    fuzz_must(weir_dataset_open(&dataset, "series", &err));
    weir_train_options options = fuzz_train_options("dense");
    options.lookback = options.horizon = 2;
    options.known = (weir_list){1, {"colour"}};
    options.quantiles = "0.1,0.9";
    add_run(seeds, options);
    weir_dataset_close(dataset);
}

static bool predict(const weir_run *run, FILE *stream) {
    weir_error err;
    weir_rows *rows = NULL;
    int64_t count = 0;
    const weir_source_options reading = {0};
    const weir_rows_request request = weir_run_forecasts(run)
                                          ? weir_timeline_request(&run->schema, &run->forecast.grid)
                                          : (weir_rows_request){&run->schema};
    bool predicted = fuzz_accepts(weir_source_rows_open(&rows, "table.csv", &request, &reading,
                                                        &fuzz_context, &err)) &&
                     fuzz_accepts(weir_pipeline_predict(
                         run, rows, "table.csv", stream, NULL,
                         &(weir_predict_options){.proba = !weir_run_forecasts(run)}, &fuzz_context,
                         &count, &(int64_t){0}, &err));
    weir_rows_close(rows);
    return predicted;
}

static bool attempt_run(const fuzz_input *input) {
    weir_error err;
    weir_run *run = NULL;
    json_t *json = json_loadb(input->bytes, input->size, 0, NULL);
    bool is_object = json_object_size(json) > 0;
    if (is_object) fuzz_must(weir_json_save("run/" WEIR_RUN_FILE, json, &err));
    json_decref(json);
    if (!is_object || !fuzz_accepts(weir_run_open_one(&run, "run", &err))) return false;
    FILE *stream = tmpfile();
    fuzz_require(stream);
    bool predicted = predict(run, stream);
    bool reported = fuzz_accepts(weir_report_write(stream, "run", &err));
    fclose(stream);
    weir_run_close(run);
    return predicted && reported;
}

const fuzz_target fuzz_run = {"run", prepare_run, attempt_run,
                              "true false null [] {} \"\" 1, table image array none regression "
                              "number category date mse relu"};
const fuzz_target fuzz_forecast = {
    "forecast", prepare_forecast, attempt_run,
    "true false null [] {} \"\" 1, unused past known rows numbers seconds workdays months"};
