/* NumPy's .npy, versions 1 to 3: a magic string, the version, the header's length, and a header
 * that is a Python literal, such as {'descr': '<f8', 'fortran_order': False, 'shape': (90, 28)}.
 * Where an HDF5 dataset is presented as one, a further key 'fill' may give its _FillValue. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ingest/array/array.h"

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_BYTES = sizeof MAGIC - 1,
    MOST_HEADER_BYTES = 16 << 10, /* NumPy itself stops at 10,000. */
    MOST_TEXT_LENGTH = 16 << 10,
};

typedef struct header {
    const char *at; /* The part of its text that is yet to be parsed. */
    weir_phrase type, fill;
    bool has_order, has_shape, fortran_order;
    int dimensions;
    int64_t sizes[WEIR_MAX_RANK + 1];
} header;

bool weir_npy_recognise(const weir_input *input) {
    return input->head_bytes >= MAGIC_BYTES && memcmp(input->head, MAGIC, MAGIC_BYTES) == 0;
}

static bool accept(header *self, const char *token) {
    self->at += strspn(self->at, " \t\r\n");
    bool found = strncmp(self->at, token, strlen(token)) == 0;
    if (found) self->at += strlen(token);
    return found;
}

static bool parse_string(header *self, weir_phrase *string) {
    if (!accept(self, "'") && !accept(self, "\"")) return false;
    const char *end = strchr(self->at, self->at[-1]);
    if (!end) return false;
    snprintf(string->text, sizeof string->text, "%.*s", (int)(end - self->at), self->at);
    self->at = end + 1;
    return true;
}

static bool parse_shape(header *self) {
    if (self->has_shape || !accept(self, "(")) return false;
    for (bool more = true; !accept(self, ")"); self->dimensions++) {
        if (!more || *self->at < '0' || *self->at > '9') return false;
        char *end = NULL;
        int64_t size = strtoll(self->at, &end, 10);
        if (self->dimensions < WEIR_COUNT(self->sizes)) self->sizes[self->dimensions] = size;
        self->at = end;
        accept(self, "L"); /* Python 2's long integers. */
        more = accept(self, ",");
    }
    self->has_shape = true;
    return true;
}

static bool parse_entry(header *self) {
    weir_phrase key;
    if (!parse_string(self, &key) || !accept(self, ":")) return false;
    if (strcmp(key.text, "shape") == 0) return parse_shape(self);
    if (strcmp(key.text, "fill") == 0) return parse_string(self, &self->fill);
    if (strcmp(key.text, "descr") == 0) {
        if (!accept(self, "[")) return parse_string(self, &self->type);
        self->type = (weir_phrase){"|V"}; /* A list of fields, which is refused unread. */
        return false;
    }
    self->fortran_order = accept(self, "True");
    self->has_order = self->fortran_order || accept(self, "False");
    return self->has_order && strcmp(key.text, "fortran_order") == 0;
}

static bool parse(header *self) {
    if (!accept(self, "{")) return false;
    for (bool more = true; !accept(self, "}"); more = accept(self, ","))
        if (!more || !parse_entry(self)) return false;
    return self->type.text[0] && self->has_order && self->has_shape;
}

static const struct {
    char letter;
    const char *holds, *way_out;
} refusals[] = {
    {'O', "pickled Python objects, which weir never loads",
     "save it again after .astype('float32'), or .astype(str) for labels; rows must have one "
     "shape"},
    {'c', "complex numbers", "save np.abs(x), or np.stack([x.real, x.imag], -1)"},
    {'V', "a structured array, or a type that is not NumPy's own",
     "save its fields as one array, with numpy.lib.recfunctions.structured_to_unstructured, or as "
     "CSV"},
    {'M', "dates", "save it again after .astype('int64'), or as CSV"},
    {'m', "durations", "save it again after .astype('int64')"},
};

static weir_status check_kind(const char *type, const char *name, weir_error *err) {
    for (int i = 0; type[0] && i < WEIR_COUNT(refusals); i++)
        if (type[1] == refusals[i].letter)
            return weir_fail(err, WEIR_ERR_INPUT, "%s holds %s; %s", name, refusals[i].holds,
                             refusals[i].way_out);
    return WEIR_OK;
}

/* `type` is a byte order, a letter and a size, such as "<f8". */
static bool element_of(const char *type, weir_element *element) {
    static const char letters[] = "buifSU"; /* By weir_element_kind. */
    const char *letter = strchr("<>|=", type[0]) && type[1] ? strchr(letters, type[1]) : NULL;
    if (!letter) return false;
    char *end = NULL;
    long size = strtol(type + 2, &end, 10);
    if (*end || size < 1 || size > MOST_TEXT_LENGTH) return false;
    *element = (weir_element){(weir_element_kind)(letter - letters), (int)size, type[0] == '>'};
    if (element->kind == WEIR_ELEMENT_UTF32) element->bytes *= 4;
    return weir_element_is_known(*element);
}

static weir_status read_text(weir_array_file *array, char *text, bool *whole, weir_error *err) {
    unsigned char lead[MAGIC_BYTES + 2], length[4] = {0};
    WEIR_TRY(weir_array_read_header_bytes(array, lead, sizeof lead, err));
    int version = lead[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is an .npy of version %d, and weir reads 1 to 3; is it damaged?",
                         array->input->name, version);
    WEIR_TRY(weir_array_read_header_bytes(array, length, version == 1 ? 2 : 4, err));
    size_t bytes = length[0] | length[1] << 8 | length[2] << 16 | (size_t)length[3] << 24;
    *whole = bytes <= MOST_HEADER_BYTES;
    return weir_array_read_header_bytes(array, text, WEIR_MIN(bytes, MOST_HEADER_BYTES), err);
}

weir_status weir_npy_read_header(weir_array_file *array, weir_error *err) {
    const char *name = array->input->name;
    char text[MOST_HEADER_BYTES + 1] = {0};
    header self = {text};
    bool whole = false;
    WEIR_TRY(read_text(array, text, &whole, err));
    bool parsed = parse(&self);
    WEIR_TRY(check_kind(self.type.text, name, err));
    if (!parsed || !whole)
        return weir_fail(err, WEIR_ERR_INPUT, "%s has a damaged .npy header; fetch it again", name);
    if (!element_of(self.type.text, &array->element))
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s has the unknown dtype '%s'; save it again after .astype('float32')",
                         name, self.type.text);
    array->fortran_order = self.fortran_order;
    if (self.fill.text[0]) {
        double *fill = &array->missing.values[array->missing.count++];
        if (!weir_number_parse(self.fill.text, fill)) *fill = NAN;
    }
    return weir_array_set_shape(array, self.dimensions, self.sizes, err);
}
