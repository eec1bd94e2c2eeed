/* The text of --model. Its one spelling must parse back to the same layers, and it must then be
 * planned or refused for a table and for images, and trained if it is small. */
#include <stdlib.h>

#include "pipeline/model/model.h"
#include "tests/fuzz/fuzz.h"

#define MOST_TRAINED_WORK 1e5

static weir_dataset *datasets[2];

static void prepare(fuzz_seeds *seeds) {
    static const char *const specs[] = {
        "dense:8,relu,batchnorm,dropout:0.25,dense",
        "\xEF\xBB\xBF# layers\r\nDense : 3, GELU\n\nresidual( dense:5,tanh ),dense:2 # head\n",
        "conv:4:3:same,leakyrelu,maxpool:2,conv:2:2:pad=1:nobias:he,avgpool:2:stride=1,dense",
        "residual(conv:2:3:stride=2:same,batchnorm:torch,residual(sigmoid)),globalavgpool,dense",
        "maxpool:3:stride=2:pad=1,conv:2:3,flatten",
    };
    datasets[0] = fuzz_table();
    datasets[1] = fuzz_images();
    for (int i = 0; i < WEIR_COUNT(specs); i++)
        fuzz_add(fuzz_new_seed(seeds), specs[i], strlen(specs[i]));
}

static bool are_same(const weir_layer_spec *a, const weir_layer_spec *b) {
    return a->kind == b->kind && a->activation == b->activation && a->pooling == b->pooling &&
           a->global == b->global && a->units == b->units && a->window == b->window &&
           a->stride == b->stride && a->same == b->same && a->pad == b->pad &&
           a->no_bias == b->no_bias && a->he == b->he && a->torch == b->torch && a->rate == b->rate;
}

static void check_spelling(const weir_layer_spec *layers, int count) {
    weir_error err;
    weir_layer_spec *again = NULL;
    int again_count = 0;
    char *text = weir_spec_text(layers, count);
    fuzz_must(weir_spec_parse(text, &again, &again_count, &err));
    fuzz_require(again_count == count);
    for (int i = 0; i < count; i++) fuzz_require(are_same(&layers[i], &again[i]));
    free(again);
    free(text);
}

static bool use_on(weir_dataset *dataset) {
    weir_error err;
    weir_model model;
    weir_train_options options = fuzz_train_options("@input");
    bool suits = fuzz_accepts(
        weir_model_init(&model, options.model, &weir_dataset_info_of(dataset)->schema, &err));
    options.dry_run =
        suits && weir_model_work(&model) + weir_model_widest(&model) > MOST_TRAINED_WORK;
    weir_model_free(&model);
    return suits && fuzz_accepts(fuzz_train(dataset, NULL, &options, &err));
}

/* As a file, since text that starts with @ would name some other file. */
static bool attempt(const fuzz_input *input) {
    weir_error err;
    weir_layer_spec *layers = NULL;
    int count = 0, uses = 0;
    fuzz_write("input", input->bytes, input->size);
    bool parsed = fuzz_accepts(weir_spec_parse("@input", &layers, &count, &err));
    if (parsed) check_spelling(layers, count);
    free(layers);
    for (int i = 0; parsed && i < WEIR_COUNT(datasets); i++) uses += use_on(datasets[i]);
    return uses > 0;
}

const fuzz_target fuzz_spec = {
    "spec", prepare, attempt,
    "dense conv maxpool avgpool globalavgpool flatten batchnorm dropout relu gelu residual( ) , : "
    ":same :stride=2 :pad=1 :nobias ,dense:1 ,batchnorm ,dropout:0.5 ,conv:1:1 ,residual(relu) "
    "resnet18 # \n"};
