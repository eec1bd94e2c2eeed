/* The files of --init. libzip and libhdf5 parse their bytes, so most inputs are a list of contents
 * instead, which reaches what weir makes of those: the model's JSON, and then a line for each
 * array, "path 2 3", or each attribute, "group@name text text". It is a legacy file if it has
 * attributes, and otherwise an archive. An input that starts as a zip does is taken as it is. */
#include <stdlib.h>

#include "base/file.h"
#include "store/hdf5.h"
#include "store/zip.h"
#include "tests/fuzz/fuzz.h"

enum { MOST_WORDS = 8, WORD_BYTES = 40, MOST_VALUES = 1024 };

static weir_dataset *images;

static void put_attribute(hid_t file, const char *group, const char *name, const void *texts,
                          size_t bytes, hsize_t count) {
    hid_t type = H5Tcopy(H5T_C_S1), space = H5Screate_simple(1, &count, NULL);
    H5Tset_size(type, bytes);
    hid_t attribute =
        H5Acreate_by_name(file, group, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    H5Awrite(attribute, type, texts);
    weir_hdf5_release(&attribute);
    weir_hdf5_release(&space);
    weir_hdf5_release(&type);
}

/* A large one is never written. */
static void put_array(hid_t file, const char *path, char sizes[][WORD_BYTES], int rank) {
    static const float zeros[MOST_VALUES];
    hsize_t shape[MOST_WORDS];
    for (int i = 0; i < rank; i++) shape[i] = strtoull(sizes[i], NULL, 10) & INT32_MAX;
    hid_t space = H5Screate_simple(WEIR_MIN(rank, 2), shape, NULL),
          links = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(links, true);
    hid_t array = H5Dcreate2(file, path, rank == 1 ? H5T_IEEE_F64LE : H5T_IEEE_F32LE, space, links,
                             H5P_DEFAULT, H5P_DEFAULT);
    if (H5Sget_simple_extent_npoints(space) <= MOST_VALUES)
        H5Dwrite(array, H5T_NATIVE_FLOAT, H5S_ALL, H5S_ALL, H5P_DEFAULT, zeros);
    weir_hdf5_release(&array);
    weir_hdf5_release(&links);
    weir_hdf5_release(&space);
}

static void write_hdf5(const char *path, const char *model, char *lines) {
    fuzz_remove(path);
    fuzz_require(weir_hdf5_enter());
    hid_t file = H5Fcreate(path, H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT);
    if (model) put_attribute(file, "/", "model_config", model, strlen(model) + 1, 1);
    for (char *line = NULL; (line = strsep(&lines, "\n"));) {
        char *name = strsep(&line, " "), words[MOST_WORDS][WORD_BYTES] = {""};
        int count = 0;
        while (line && count < MOST_WORDS)
            snprintf(words[count++], WORD_BYTES, "%s", strsep(&line, " "));
        const char *group = strsep(&name, "@");
        if (name)
            put_attribute(file, group, name, words, WORD_BYTES, count);
        else
            put_array(file, group, words, count);
    }
    fuzz_require(weir_hdf5_release(&file));
    weir_hdf5_leave();
}

static void write_archive(const char *model, int method) {
    fuzz_remove("input.keras");
    zip_t *zip = zip_open("input.keras", ZIP_CREATE, NULL);
    fuzz_require(
        zip_file_add(zip, "config.json", zip_source_buffer(zip, model, strlen(model), 0), 0) == 0);
    fuzz_require(
        zip_file_add(zip, "model.weights.h5", zip_source_file(zip, "weights.h5", 0, 0), 0) == 1);
    fuzz_require(zip_set_file_compression(zip, 1, method, 0) == 0 && zip_close(zip) == 0);
}

static void write_contents(const fuzz_input *input, int method) {
    fuzz_input copy = *input;
    char *lines = copy.bytes;
    const char *model = strsep(&lines, "\n");
    const bool is_legacy = lines && strchr(lines, '@');
    write_hdf5(is_legacy ? "input.keras" : "weights.h5", is_legacy ? model : NULL, lines);
    if (!is_legacy) write_archive(model, method);
}

#define LAYER(class_name, config) "{\"class_name\":\"" class_name "\",\"config\":{" config "}}"
#define DENSE(name, units) LAYER("Dense", "\"name\":\"" name "\",\"units\":" #units)
#define SEQUENTIAL(name, layers)                                                                   \
    LAYER("Sequential", "\"name\":\"" name "\",\"layers\":[" layers "]")
#define MODEL(units)                                                                               \
    SEQUENTIAL("m",                                                                                \
               LAYER("InputLayer", "\"name\":\"x\",\"batch_shape\":[null,36]") "," SEQUENTIAL(     \
                   "s", DENSE("a", 4) "," LAYER(                                                   \
                            "BatchNormalization",                                                  \
                            "\"name\":\"n\",\"axis\":1,\"center\":false")) "," DENSE("b", units))  \
    "\n"

static void prepare(fuzz_seeds *seeds) {
    images = fuzz_images();
    fuzz_input *contents = fuzz_new_seed(seeds);
    fuzz_add_literal(contents, MODEL(2) "layers/sequential/layers/dense/vars/0 36 4\n"
                                        "layers/sequential/layers/dense/vars/1 4\n"
                                        "layers/sequential/layers/batch_normalization/vars/0 4\n"
                                        "layers/sequential/layers/batch_normalization/vars/1 4\n"
                                        "layers/sequential/layers/batch_normalization/vars/2 4\n"
                                        "layers\\dense/vars/0 4 2\n"
                                        "_layer_checkpoint_dependencies/dense/vars/1 2");
    fuzz_add_literal(
        fuzz_new_seed(seeds),
        MODEL(5) "s/a/kernel 36 4\ns/a/bias 4\ns/n/g 4\ns/n/m 4\ns/n/v 4\nb/k 4 5\nb/b 5\n"
                 "/@layer_names s b\n/@keras_version 2.4.0\nb@weight_names k b\n"
                 "s@weight_names0 a/kernel a/bias n/g\ns@weight_names1 n/m n/v");
    fuzz_add_literal(
        fuzz_new_seed(seeds),
        SEQUENTIAL(
            "m", LAYER("Reshape", "\"name\":\"a\",\"target_shape\":[6,6]") "," LAYER(
                     "Bidirectional", "\"name\":\"b\",\"layer\":" LAYER(
                                          "SimpleRNN", "\"name\":\"n\",\"units\":1,\"use_bias\":"
                                                       "false"))) "\nb/n/k 6 1\nb/n/r 1 1\nb/s/k 6 "
                                                                  "1\nb/s/r 1 1\n/@layer_names "
                                                                  "b\n/@keras_version 2.4.0\n"
                                                                  "b@weight_names n/k n/r s/k s/r");
    weir_error err;
    char *bytes = NULL;
    size_t size = 0;
    write_contents(contents, ZIP_CM_DEFLATE);
    fuzz_must(weir_file_read("input.keras", FUZZ_MOST_BYTES, &bytes, &size, &err));
    fuzz_add(fuzz_new_seed(seeds), bytes, size);
    free(bytes);
}

static bool attempt(const fuzz_input *input) {
    weir_error err;
    if (strncmp(input->bytes, "PK", 2) == 0)
        fuzz_write("input.keras", input->bytes, input->size);
    else
        write_contents(input, input->size % 2 ? ZIP_CM_DEFLATE : ZIP_CM_STORE);
    weir_train_options options = fuzz_train_options(NULL);
    options.init = "input.keras";
    return fuzz_accepts(fuzz_train(images, NULL, &options, &err));
}

const fuzz_target fuzz_keras_file = {
    "keras_file", prepare, attempt,
    "/ \\ @ \n . .. a b n s vars layers dense model_weights/ layer_names weight_names Dense "
    "Softmax "
    "Normalization Flatten null true \"trainable\":false, \"activation\":\"sigmoid\", \xE9"};
