/* The IDX format of MNIST: two zero bytes, the type, the rank, then big-endian sizes and values. */
#include "ingest/array/array.h"

static const struct {
    unsigned char code;
    weir_element_kind kind;
    int bytes;
} types[] = {{0x08, WEIR_ELEMENT_UNSIGNED, 1}, {0x09, WEIR_ELEMENT_SIGNED, 1},
             {0x0B, WEIR_ELEMENT_SIGNED, 2},   {0x0C, WEIR_ELEMENT_SIGNED, 4},
             {0x0D, WEIR_ELEMENT_FLOAT, 4},    {0x0E, WEIR_ELEMENT_FLOAT, 8}};

static int type_of(const weir_input *input) {
    if (input->head_bytes < 4 || input->head[0] != 0 || input->head[1] != 0) return -1;
    for (int type = 0; type < WEIR_COUNT(types); type++)
        if (types[type].code == input->head[2]) return type;
    return -1;
}

bool weir_idx_recognise(const weir_input *input) { return type_of(input) >= 0; }

weir_status weir_idx_read_header(weir_array_file *array, weir_error *err) {
    int type = type_of(array->input), dimensions = array->input->head[3];
    if (type < 0)
        return weir_fail(err, WEIR_ERR_INPUT, "%s is not an .npy, .npz, HDF5 or IDX file",
                         array->input->name);
    array->element = (weir_element){types[type].kind, types[type].bytes, .big_endian = true};
    unsigned char word[4];
    int64_t sizes[WEIR_MAX_RANK + 1] = {0};
    WEIR_TRY(weir_array_read_header_bytes(array, word, sizeof word, err));
    for (int i = 0; i < WEIR_MIN(dimensions, WEIR_COUNT(sizes)); i++) {
        WEIR_TRY(weir_array_read_header_bytes(array, word, sizeof word, err));
        sizes[i] = (int64_t)word[0] << 24 | word[1] << 16 | word[2] << 8 | word[3];
    }
    return weir_array_set_shape(array, dimensions, sizes, err);
}
