/* The text of --model. Its one spelling must parse back to the same layers, and it must then be
 * planned or refused for a table, images and sequences, and trained if it is small. */
#include <stdlib.h>

#include "pipeline/model/spec.h"
#include "pipeline/prepare/binding.h"
#include "tests/fuzz/fuzz.h"

#define MOST_TRAINED_WORK 1e5

static weir_dataset *datasets[3];

static void prepare(fuzz_seeds *seeds) {
    static const char *const specs[] = {
        "dense:8,relu,batchnorm,dropout:0.25,dense",
        "\xEF\xBB\xBF# layers\r\nDense : 3, GELU\n\nresidual( dense:5,tanh ),dense:2 # head\n",
        "conv:4:3:same,leakyrelu,maxpool:2,conv:2:2:pad=1:nobias:he,avgpool:2:stride=1,dense",
        "residual(conv:2:3:stride=2:same,batchnorm:torch,residual(sigmoid)),globalavgpool,dense",
        "maxpool:3:stride=2:pad=1,conv:2:3,flatten",
        "convtranspose:4:3x2:stride=2:extra=1x0,conv:2:2:dilation=2x1:groups=2,avgpool:1x2,dense",
        "dense:4,concat(silu|identity,add(mish|dense:1)),multiply(softmax|elu|selu),dense:nobias",
        "dense:6,reshape:3:2,gru:2:bidirectional:dropout=0.1,lstm:3:states:activation=relu,dense",
        "dense:12,reshape:3:4,positions:sinusoidal,transformer:2:causal,dense",
        "dense:12,reshape:3:4,attention:3:2:window=2,dense",
        "masking,embedding:3,residual(conv:2:2:causal,batchnorm),maxpool:3:stride=1:same,dense",
        "masking:1,sequence,concat(avgpool:2|conv:2:2:stride=2),globalmaxpool,dense",
    };
    datasets[0] = fuzz_table();
    datasets[1] = fuzz_images();
    datasets[2] = fuzz_sequences();
    for (int i = 0; i < WEIR_COUNT(specs); i++)
        fuzz_add(fuzz_new_seed(seeds), specs[i], strlen(specs[i]));
}

static bool are_same(const weir_spec_item *a, const weir_spec_item *b) {
    bool same = a->kind == b->kind && a->layer.def == b->layer.def;
    for (int i = 0; i < WEIR_MOST_ATTRIBUTES; i++)
        same &= a->layer.attributes[i] == b->layer.attributes[i];
    return same;
}

static void check_spelling(const weir_spec *spec) {
    weir_error err;
    weir_spec *again = NULL;
    char *text = weir_spec_text(spec);
    fuzz_must(weir_spec_parse(text, &again, &err));
    fuzz_require(again->count == spec->count);
    for (int i = 0; i < spec->count; i++) fuzz_require(are_same(&spec->items[i], &again->items[i]));
    free(again);
    free(text);
}

static bool use_on(weir_dataset *dataset) {
    weir_error err;
    weir_model model;
    weir_train_options options = fuzz_train_options("@input");
    bool suits = fuzz_accepts(
        weir_model_init(&model, options.model,
                        weir_model_task_of(&weir_dataset_info_of(dataset)->schema, 2), &err));
    options.dry_run = suits && weir_graph_work(&model.graph) + weir_graph_widest(&model.graph) >
                                   MOST_TRAINED_WORK;
    weir_model_free(&model);
    return suits && fuzz_accepts(fuzz_train(dataset, NULL, &options, &err));
}

/* As a file, since text that starts with @ would name some other file. */
static bool attempt(const fuzz_input *input) {
    weir_error err;
    weir_spec *spec = NULL;
    int uses = 0;
    fuzz_write("input", input->bytes, input->size);
    bool parsed = fuzz_accepts(weir_spec_parse("@input", &spec, &err));
    if (parsed) check_spelling(spec);
    free(spec);
    for (int i = 0; parsed && i < WEIR_COUNT(datasets); i++) uses += use_on(datasets[i]);
    return uses > 0;
}

const fuzz_target fuzz_spec = {
    "spec", prepare, attempt,
    "dense conv maxpool avgpool globalavgpool flatten batchnorm dropout relu gelu residual( ) , : "
    ":same :stride=2 :pad=1 :nobias ,dense:1 ,batchnorm ,dropout:0.5 ,conv:1:1 ,residual(relu) "
    "concat( add( multiply( | identity softmax :pointwise embedding:9:2 resnet18 positions "
    "transformer:1 attention:2 lstm:2 rnn:1 :sequences :states :masked :initial # \n"};
