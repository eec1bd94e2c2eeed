/* A hub's JSON files, --augment's steps, and cells that list tags. */
#include <sys/stat.h>

#include "ingest/image/labels.h"
#include "pipeline/model/vision/vision.h"
#include "pipeline/origin/hub.h"
#include "pipeline/run/run.h"
#include "tests/fuzz/fuzz.h"

static void add_seeds(fuzz_seeds *seeds, const char *const *texts) {
    for (; *texts; texts++) fuzz_add(fuzz_new_seed(seeds), *texts, strlen(*texts));
}

#define FIGURES "\"image_mean\":[0.5,0.4,0.3],\"image_std\":0.2"

static void prepare_hub(fuzz_seeds *seeds) {
    static const char timm[] =
        "{\"architecture\":\"seresnext26d_32x4d.bt\",\"model_args\":{\"drop_rate\":0},"
        "\"pretrained_cfg\":{\"input_size\":[3,32,40],\"mean\":[0,0,0],\"std\":[1,1,2]}}";
    static const char resnet[] =
        "{\"model_type\":\"resnet\",\"depths\":[1,2,1,1],\"hidden_sizes\":[8,16,24,32],"
        "\"embedding_size\":4,\"size\":32,\"rescale_factor\":0.01," FIGURES "}";
    static const char vit[] =
        "{\"model_type\":\"dinov2\",\"hidden_size\":12,\"num_hidden_layers\":2,\"patch_size\":4,"
        "\"num_attention_heads\":3,\"crop_size\":{\"height\":8,\"width\":12}," FIGURES "}";
    mkdir("hub", 0777);
    char weights[72] = {64};
    memset(weights + 8, ' ', 64);
    weights[8] = '{', weights[9] = '}';
    fuzz_write("hub/" WEIR_MODEL_FILE, weights, sizeof weights);
    add_seeds(seeds, (const char *[]){timm, resnet, vit, NULL});
}

static bool attempt_hub(const fuzz_input *input) {
    weir_error err;
    weir_hub_model hub = {0};
    weir_safetensors weights = {0};
    fuzz_write("hub/config.json", input->bytes, input->size);
    fuzz_write("hub/preprocessor_config.json", input->bytes, input->size);
    const bool opened = fuzz_accepts(weir_hub_open(&hub, &weights, "hub", &err));
    weir_safetensors_close(&weights);
    if (!opened) return false;
    weir_model model;
    const weir_model_task task = {{3, {hub.height, hub.width, 3}}, 2, true, .format = 2};
    const bool built = fuzz_accepts(weir_model_init_vision(&model, hub.model.text, task, &err));
    weir_model_free(&model);
    return built;
}

const fuzz_target fuzz_hub = {"hub", prepare_hub, attempt_hub,
                              "true false null [] {} \"\" 1, 1e99 vit wide_ tf_ efficientnet_b0 "
                              "convnext_atto \"do_rescale\":false, \"shortest_edge\":"};

static weir_dataset *images;

static void prepare_augment(fuzz_seeds *seeds) {
    images = fuzz_images();
    add_seeds(seeds, (const char *[]){"flip,vflip,crop:2,resizedcrop:0.3125000000000000",
                                      "zoomout:2.00000000000000000,erase:0.99999999999999",
                                      "rotate:045.1234567890123456789",
                                      "jitter:0.500000000000000,hue:0.125000000000000", NULL});
}

static bool attempt_augment(const fuzz_input *input) {
    weir_error err;
    weir_train_options options = fuzz_train_options("dense");
    options.augment = input->bytes;
    return fuzz_accepts(fuzz_train(images, NULL, &options, &err));
}

const fuzz_target fuzz_augment = {"augment", prepare_augment, attempt_augment,
                                  ", : flip crop: resizedcrop: rotate: 1e-6 180 nan"};

static void prepare_tags(fuzz_seeds *seeds) {
    add_seeds(seeds, (const char *[]){"cat dog\ncat\ndog", "['a b', 'c']\n[]", "a|b\n|c", NULL});
}

/* Each line is a cell, and the first is that of the one image. */
static bool attempt_tags(const fuzz_input *input) {
    weir_error err;
    weir_dictionary cells = {0};
    for (const char *line = input->bytes; line; line = strchr(line, '\n')) {
        line += cells.count > 0;
        fuzz_must(weir_dictionary_add(&cells, line, strcspn(line, "\n"), NULL, &err));
    }
    weir_cells_may_be_lists(&cells);
    weir_image_file file = {0};
    weir_budget budget = weir_budget_of(&fuzz_context);
    weir_album album = {.budget = &budget, .context = &fuzz_context, .files = &file, .count = 1};
    weir_image_labels labels = {&album};
    const bool read =
        fuzz_accepts(weir_image_labels_from_lists(&labels, &cells, &(float){0}, &err));
    for (int i = 0; read && i < labels.schema.target_count; i++) fuzz_require(labels.y[i] == 1);
    weir_image_labels_free(&labels);
    weir_dictionary_free(&cells);
    return read;
}

const fuzz_target fuzz_tags = {"tags", prepare_tags, attempt_tags, "| ; , [ ] ' \" \n"};
