/* HDF5's types as NumPy's, and reading values as those. The library converts numbers and strings of
 * fixed length. Other strings, and the names of an enum's values, are copied into cells here. */
#include <stdlib.h>
#include <string.h>

#include "ingest/category.h"
#include "ingest/hdf5/dataset.h"

/* One more than a class may have, so that a longer name is still seen to be too long. */
enum { CELL_BYTES = WEIR_LONGEST_CATEGORY_BYTES + 1, HALF_EXPONENT_BIAS = 15 };

static void describe(weir_hdf5_type *type, int letter, size_t bytes) {
    snprintf(type->descr.text, sizeof type->descr.text, "<%c%zu", letter, bytes);
    type->bytes = bytes;
}

static void choose_integer(weir_hdf5_type *type, hid_t stored, bool is_boolean) {
    type->memory = H5Tget_native_type(stored, H5T_DIR_ASCEND);
    describe(type,
             is_boolean                            ? 'b'
             : H5Tget_sign(stored) == H5T_SGN_NONE ? 'u'
                                                   : 'i',
             H5Tget_size(type->memory));
}

/* float16 stays as it is: HDF5 converts it slowly, and later steps allow for its rounding. */
static void choose_float(weir_hdf5_type *type) {
    size_t bytes = H5Tget_size(type->stored);
    bool is_half = bytes == 2 && H5Tget_ebias(type->stored) == HALF_EXPONENT_BIAS;
    type->memory = H5Tcopy(is_half                   ? type->stored
                           : bytes <= sizeof(float)  ? H5T_NATIVE_FLOAT
                           : bytes <= sizeof(double) ? H5T_NATIVE_DOUBLE
                                                     : H5T_NATIVE_LDOUBLE);
    H5Tset_order(type->memory, H5T_ORDER_LE);
    describe(type, 'f', H5Tget_size(type->memory));
}

static void choose_string(weir_hdf5_type *type) {
    type->memory = H5Tcopy(type->stored);
    if (H5Tis_variable_str(type->stored) > 0) {
        type->form = WEIR_HDF5_STRINGS;
        describe(type, 'S', CELL_BYTES);
        return;
    }
    describe(type, 'S', WEIR_MIN(H5Tget_size(type->stored), (size_t)CELL_BYTES));
    H5Tset_size(type->memory, type->bytes);
    H5Tset_strpad(type->memory, H5T_STR_NULLPAD);
}

/* HDF5 converts between enums by name, so this one gives each value's place among `names`, or -1.
 */
static weir_status choose_names(weir_hdf5_type *type, int count, weir_error *err) {
    type->form = WEIR_HDF5_NAMES;
    type->memory = H5Tenum_create(H5T_NATIVE_INT);
    type->names = calloc((size_t)count, sizeof *type->names);
    if (!type->names) return weir_fail_memory(err);
    type->name_count = count;
    size_t longest = 1;
    for (int i = 0; i < count; i++) {
        type->names[i] = H5Tget_member_name(type->stored, i);
        if (!type->names[i]) return weir_fail_memory(err);
        H5Tenum_insert(type->memory, type->names[i], &i);
        longest = WEIR_MAX(longest, strlen(type->names[i]));
    }
    describe(type, 'S', WEIR_MIN(longest, (size_t)CELL_BYTES));
    return WEIR_OK;
}

/* h5py saves bool as an enum. Another with one value to a row is labels, which keep their names. */
static weir_status choose_enum(weir_hdf5_dataset *dataset, weir_error *err) {
    weir_hdf5_type *type = &dataset->type;
    int count = H5Tget_nmembers(type->stored);
    bool is_boolean = count == 2 && H5Tget_size(type->stored) == 1 &&
                      H5Tget_member_index(type->stored, "FALSE") >= 0 &&
                      H5Tget_member_index(type->stored, "TRUE") >= 0;
    bool is_one_to_a_row =
        (hsize_t)H5Sget_simple_extent_npoints(dataset->space) == dataset->shape[0];
    if (!is_boolean && is_one_to_a_row && count > 0) return choose_names(type, count, err);
    hid_t base = H5Tget_super(type->stored);
    choose_integer(type, base, is_boolean);
    weir_hdf5_release(&base);
    return WEIR_OK;
}

static weir_status refuse(const weir_hdf5_dataset *dataset, const char *holds, const char *way_out,
                          weir_error *err) {
    return weir_fail(err, WEIR_ERR_INPUT, "%s holds %s; %s", dataset->name.text, holds, way_out);
}

weir_status weir_hdf5_type_open(weir_hdf5_dataset *dataset, weir_error *err) {
    weir_hdf5_type *type = &dataset->type;
    type->stored = H5Dget_type(dataset->id);
    switch (H5Tget_class(type->stored)) {
    case H5T_NO_CLASS: return weir_hdf5_fail(dataset->name.text, err);
    case H5T_INTEGER: choose_integer(type, type->stored, false); break;
    case H5T_BITFIELD: /* PyTables' bool. */
        type->memory = H5Tget_native_type(type->stored, H5T_DIR_ASCEND);
        describe(type, H5Tget_size(type->memory) == 1 ? 'b' : 'u', H5Tget_size(type->memory));
        break;
    case H5T_FLOAT: choose_float(type); break;
    case H5T_STRING: choose_string(type); break;
    case H5T_ENUM: WEIR_TRY(choose_enum(dataset, err)); break;
    case H5T_COMPOUND:
        return refuse(dataset, "records with fields, as a table or complex numbers are saved",
                      "give weir.ingest a DataFrame of them, or save the fields as one array", err);
    case H5T_ARRAY:
        return refuse(
            dataset, "a small array in each cell",
            "save it again as one array, as with h5py's create_dataset(name, data=dataset[:])",
            err);
    case H5T_VLEN:
        return refuse(dataset, "rows of varying length", "pad or resize them to one shape", err);
    case H5T_REFERENCE:
        return refuse(dataset, "references, as a MATLAB cell array does",
                      "save the values as one array", err);
    default:
        return refuse(dataset, "neither numbers nor text", "save it again as an array of float32",
                      err);
    }
    return type->memory > 0
               ? WEIR_OK
               : refuse(dataset, "numbers of an unknown width", "save it again as float32", err);
}

void weir_hdf5_type_close(weir_hdf5_type *type) {
    for (int i = 0; i < type->name_count; i++) H5free_memory(type->names[i]);
    free(type->names);
    weir_hdf5_release(&type->memory);
    weir_hdf5_release(&type->stored);
}

static weir_status read_selected(const weir_hdf5_dataset *dataset, hid_t box, void *values,
                                 weir_error *err) {
    herr_t outcome =
        H5Dread(dataset->id, dataset->type.memory, box, dataset->space, H5P_DEFAULT, values);
    return outcome >= 0 ? WEIR_OK : weir_hdf5_fail(dataset->name.text, err);
}

/* A string that was never written, or a value that the enum lacks, gives an empty cell. */
static weir_status read_cells(const weir_hdf5_dataset *dataset, hid_t box, char *cells,
                              weir_error *err) {
    const weir_hdf5_type *type = &dataset->type;
    size_t count = (size_t)H5Sget_simple_extent_npoints(box);
    void *read = calloc(count, H5Tget_size(type->memory));
    if (!read) return weir_fail_memory(err);
    weir_status status = read_selected(dataset, box, read, err);
    for (size_t i = 0; status == WEIR_OK && i < count; i++) {
        char *string = type->form == WEIR_HDF5_STRINGS ? ((char **)read)[i] : NULL;
        int place = type->form == WEIR_HDF5_NAMES ? ((int *)read)[i] : -1;
        const char *text = place >= 0 && place < type->name_count ? type->names[place] : string;
        strncpy(cells + i * type->bytes, text ? text : "", type->bytes);
        H5free_memory(string);
    }
    free(read);
    return status;
}

weir_status weir_hdf5_read_box(const weir_hdf5_dataset *dataset, const hsize_t *start,
                               const hsize_t *count, char *values, weir_error *err) {
    weir_hdf5_enter();
    hid_t box = H5Screate_simple(dataset->rank, count, NULL);
    weir_status status = WEIR_OK;
    if (box < 0 ||
        H5Sselect_hyperslab(dataset->space, H5S_SELECT_SET, start, NULL, count, NULL) < 0)
        status = weir_hdf5_fail(dataset->name.text, err);
    else if (dataset->type.form == WEIR_HDF5_PLAIN)
        status = read_selected(dataset, box, values, err);
    else
        status = read_cells(dataset, box, values, err);
    weir_hdf5_release(&box);
    weir_hdf5_leave();
    return status;
}
