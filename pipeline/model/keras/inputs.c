/* What a Keras model is fed: which values of a row each of its inputs takes, and on what scale. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/grow.h"
#include "pipeline/model/keras/fitting.h"
#include "pipeline/options.h"

enum { UNNAMED = -1 }; /* The group of the columns that no input's name claims. */
enum { COLOURS = 3, MOST_LISTED = 8 };

static int column_count(const weir_fitting *self) { return self->choice->schema->shape[0]; }

/* NULL unless it is a category. */
static const weir_column *category_at(const weir_fitting *self, int column) {
    const weir_column *features = self->choice->schema->features;
    return features && features[column].kind == WEIR_COLUMN_CATEGORY ? &features[column] : NULL;
}

/* In a row of the ring. */
static int width_at(const weir_fitting *self, int column) {
    return category_at(self, column) ? category_at(self, column)->categories.count : 1;
}

static int64_t width_of(const weir_fitting *self, int group, weir_column_form form) {
    if (form == WEIR_WHOLE_ROW) return (int64_t)weir_shape_count(self->task.input);
    int64_t width = 0;
    for (int i = 0; i < column_count(self); i++)
        if (self->groups[i] == group) width += form == WEIR_CODED ? 1 : width_at(self, i);
    return width;
}

/* ---- Shapes --------------------------------------------------------------------------------- */

static weir_shape without_ones(weir_shape shape) {
    weir_shape kept = {0};
    for (int i = 0; i < shape.rank; i++)
        if (shape.sizes[i] != 1) kept.sizes[kept.rank++] = shape.sizes[i];
    return kept;
}

/* Whether rows of `stored` can be given to an input of `*wanted`, whose open sizes it fills in.
 * Axes of size 1 come and go, and a flat row is any shape of as many values. */
static bool fit_shape(weir_shape stored, weir_shape *wanted) {
    weir_shape filled = *wanted;
    for (int i = 0; i < filled.rank; i++)
        if (filled.sizes[i] == 0)
            filled.sizes[i] = filled.rank == 1  ? (int)weir_shape_count(stored)
                              : i < stored.rank ? stored.sizes[i]
                                                : 1;
    const weir_shape ours = without_ones(stored), theirs = without_ones(filled);
    const bool fits = ours.rank <= 1 || theirs.rank <= 1
                          ? weir_shape_count(ours) == weir_shape_count(theirs)
                          : weir_shapes_equal(ours, theirs);
    if (fits) *wanted = filled;
    return fits;
}

static weir_phrase shape_text(weir_shape shape) {
    weir_phrase phrase = weir_shape_text(shape);
    for (char *at = phrase.text; *at; at++)
        if (*at == '0' && (at == phrase.text || at[-1] == 'x')) *at = '?';
    return phrase;
}

static weir_status refuse_shape(const weir_fitting *self, weir_shape stored, weir_shape wanted) {
    char advice[160] = "use a model for those";
    if (self->choice->schema->kind == WEIR_ROWS_IMAGE && wanted.rank == 3) {
        const int *sizes = wanted.sizes;
        if (sizes[2] == stored.sizes[2] && sizes[0] > 0 && sizes[1] > 0)
            snprintf(advice, sizeof advice, "add --resize %dx%d", sizes[1], sizes[0]);
        else if (sizes[2] != stored.sizes[2] && (sizes[2] == 1 || sizes[2] == COLOURS))
            snprintf(advice, sizeof advice, "ingest the images with --channels %d", sizes[2]);
    }
    return weir_fail(self->err, WEIR_ERR_INPUT, "%s takes rows of %s, but the dataset's are %s; %s",
                     self->choice->name, shape_text(wanted).text, weir_shape_text(stored).text,
                     advice);
}

static weir_status match_array(const weir_fitting *self, weir_keras_input *input) {
    const weir_schema *schema = self->choice->schema;
    weir_shape stored = {schema->rank};
    memcpy(stored.sizes, schema->shape, sizeof schema->shape);
    if (!input->config) input->shape = stored;
    if (!input->config && schema->kind == WEIR_ROWS_SIGNAL) input->shape.rank--;
    if (fit_shape(stored, &input->shape)) return WEIR_OK;
    const weir_shape turned = {3, {stored.sizes[2], stored.sizes[0], stored.sizes[1]}};
    input->channels_first = schema->kind == WEIR_ROWS_IMAGE && input->shape.rank == 3 &&
                            fit_shape(turned, &input->shape);
    return input->channels_first ? WEIR_OK : refuse_shape(self, stored, input->shape);
}

/* ---- Columns -------------------------------------------------------------------------------- */

/* "user" and "user_input" both name the column "user", and are the start of "user_id" or "userId".
 */
static bool names_column(const char *input, const char *column, bool as_start) {
    size_t length = strlen(input);
    if (!as_start && strcasecmp(input, column) == 0) return true;
    if (length > 6 && strcmp(input + length - 6, "_input") == 0) length -= 6;
    if (length == 0 || strncasecmp(input, column, length) != 0) return false;
    const unsigned char next = column[length], last = column[length - 1];
    return as_start ? !isalpha(next) || (isupper(next) && !isupper(last)) : next == '\0';
}

static void claim_by_names(weir_fitting *self) {
    const weir_column *features = self->choice->schema->features;
    for (int as_start = 0; as_start < 2; as_start++)
        for (int i = 0; i < self->input_count; i++) {
            weir_keras_input *input = &self->inputs[i];
            if (input->group != UNNAMED) continue;
            for (int column = 0; column < column_count(self); column++)
                if (self->groups[column] == UNNAMED &&
                    names_column(input->name, features[column].name, as_start))
                    self->groups[column] = input->group = i;
        }
}

/* An array's columns have no names, so inputs whose widths add up lie side by side in it. */
static void claim_in_order(weir_fitting *self) {
    double total = 0;
    for (int i = 0; i < self->input_count; i++) total += weir_shape_count(self->inputs[i].shape);
    for (int i = 0, column = 0; total == column_count(self) && i < self->input_count; i++)
        for (int left = (int)weir_shape_count(self->inputs[i].shape); left > 0; left--)
            self->groups[column++] = self->inputs[i].group = i;
}

static weir_status refuse_width(const weir_fitting *self, const weir_keras_input *input) {
    const long long columns = width_of(self, input->group, WEIR_CODED),
                    one_hot = width_of(self, input->group, WEIR_ONE_HOT);
    weir_phrase expanded = {""};
    if (one_hot != columns)
        snprintf(expanded.text, sizeof expanded, ", or %lld values with categories one-hot",
                 one_hot);
    if (self->input_count == 1)
        return weir_fail(
            self->err, WEIR_ERR_INPUT,
            "%s takes rows of %s, but the dataset has %lld column%s%s; use a model for "
            "those, or ingest only the columns that it takes, with --drop",
            self->choice->name, shape_text(input->shape).text, columns, weir_plural(columns),
            expanded.text);
    return weir_fail(
        self->err, WEIR_ERR_INPUT,
        "%s has %d inputs, and weir cannot tell which columns are for '%s': it takes "
        "%s, but %s %lld column%s%s. Name each input as its column, or as the start of "
        "its columns' names; one may be left to take the rest",
        self->choice->name, self->input_count, input->name, shape_text(input->shape).text,
        input->group == UNNAMED ? "the inputs' names leave" : "its name matches", columns,
        weir_plural(columns), expanded.text);
}

static weir_status match_columns(weir_fitting *self, weir_keras_input *input, int unnamed) {
    const bool takes_all = width_of(self, input->group, WEIR_CODED) == column_count(self);
    /* Inputs share the unnamed columns only where each clearly takes all of them. */
    const bool is_clear =
        input->group != UNNAMED || unnamed == 1 || weir_shape_count(input->shape) > 1;
    if (!input->config) input->shape = weir_vector(0);
    for (input->form = !takes_all; is_clear && input->form <= WEIR_CODED; input->form++) {
        const int width = (int)width_of(self, input->group, input->form);
        if (width > 0 && fit_shape(weir_vector(width), &input->shape)) return WEIR_OK;
    }
    return refuse_width(self, input);
}

static void note_unused_columns(weir_fitting *self) {
    const int64_t unused = width_of(self, UNNAMED, WEIR_CODED);
    int first = 0;
    if (unused == 0) return;
    while (self->groups[first] != UNNAMED) first++;
    weir_fitting_note(self, "no input of %s is named for the column '%s'%s, so %s not fed",
                      self->choice->name, self->choice->schema->features[first].name,
                      unused > 1 ? " and others" : "", unused > 1 ? "they are" : "it is");
}

static weir_status match_table(weir_fitting *self) {
    self->groups = malloc((size_t)column_count(self) * sizeof *self->groups);
    if (!self->groups) return weir_fail_memory(self->err);
    for (int i = 0; i < column_count(self); i++) self->groups[i] = UNNAMED;
    if (self->input_count > 1)
        (self->choice->schema->features ? claim_by_names : claim_in_order)(self);
    int unnamed = 0;
    for (int i = 0; i < self->input_count; i++) unnamed += self->inputs[i].group == UNNAMED;
    for (int i = 0; i < self->input_count; i++)
        WEIR_TRY(match_columns(self, &self->inputs[i], unnamed));
    if (unnamed == 0) note_unused_columns(self);
    return WEIR_OK;
}

/* An input whose shape cannot be read keeps an open one, and the importer refuses it. */
weir_status weir_fitting_match_inputs(weir_fitting *self) {
    json_t *layers = weir_import_input_layers(self->json);
    if (!layers) return weir_fail_memory(self->err);
    self->input_count = (int)WEIR_MIN(WEIR_MAX(json_array_size(layers), 1), WEIR_MOST_CALL_TENSORS);
    for (int i = 0; i < self->input_count; i++) {
        weir_keras_input *input = &self->inputs[i];
        const json_t *config = weir_layer_config(json_array_get(layers, i));
        const char *name = weir_json_text_at(config, "name");
        *input = (weir_keras_input){config, name ? name : "input", .group = UNNAMED};
        if (!weir_keras_read_shape(json_object_get(config, "batch_shape"), 1, &input->shape))
            input->shape = weir_vector(0);
    }
    json_decref(layers);
    if (weir_fitting_forecasts(self)) return weir_fitting_match_windows(self);
    if (self->choice->schema->rank == 1 && self->choice->standardises) return match_table(self);
    if (self->input_count == 1) return match_array(self, self->inputs);
    return weir_fail(
        self->err, WEIR_ERR_INPUT,
        "%s has %d inputs, and only a table's columns can be shared out among several; "
        "train it with weir.keras.fit, which takes an array for each",
        self->choice->name, self->input_count);
}

/* ---- The scale ------------------------------------------------------------------------------ */

enum { LOOKS_UP = 1, RESCALES = 2, WOULD_ADAPT = 4, COMPUTES = 8, FINDS_GAPS = 16, MASKS = 32 };

/* What a call does with its inputs; or 0 if it passes them on, as a reshape or a dropout does. */
static unsigned use_by(const weir_fitting *self, const weir_imported_call *call) {
    if (weir_call_is_a(call, "@(Embedding|CategoryEncoding|ops.OneHot)")) return LOOKS_UP;
    if (weir_call_is_a(call, "Masking") ||
        (call->input_count == 1 && weir_call_is_a(call, "ops.?(Not)Equal")))
        return MASKS;
    if (weir_call_adapts(call) && !self->choice->is_trained) return WOULD_ADAPT;
    if (weir_call_is_a(call, "@(Rescaling|Normalization)") ||
        (call->input_count == 1 &&
         weir_call_is_a(call, "ops.@(Add|Subtract|Multiply|?(True)Divide|Log*)")))
        return RESCALES;
    return call->has_variables ? COMPUTES : 0;
}

/* Goes back through the nodes, so that each tensor learns how it is first used. */
static weir_status find_uses(weir_fitting *self) {
    const weir_graph *graph = &self->import.graph;
    unsigned *uses = calloc((size_t)graph->tensor_count, sizeof *uses);
    if (!uses) return weir_fail_memory(self->err);
    for (int n = graph->node_count - 1, c = self->import.call_count - 1; n >= 0; n--) {
        const weir_node *node = &graph->nodes[n];
        while (c >= 0 && (self->import.calls[c].first_node > n ||
                          weir_call_is_a(&self->import.calls[c], "TimeDistributed")))
            c--;
        const bool is_called = c >= 0 && n < self->import.calls[c].end_node;
        const unsigned own = is_called ? use_by(self, &self->import.calls[c]) : 0;
        unsigned passed = 0;
        for (int i = 0; i < node->output_count; i++) passed |= uses[node->output + i];
        const bool passes = !own || weir_call_is_a(&self->import.calls[c], "Masking");
        for (int i = 0; i < node->input_count; i++)
            uses[node->inputs[i]] |= own | (passes ? passed : 0);
        /* Only a model that looks at all of an input is trusted with its gaps. */
        if (is_called && weir_call_is_a(&self->import.calls[c], "ops.Isnan") &&
            weir_node_input(graph, node, 0)->role == WEIR_TENSOR_INPUT)
            uses[*node->inputs] |= FINDS_GAPS;
    }
    weir_keras_input *input = self->inputs;
    for (int i = 0; i < graph->tensor_count && input < self->inputs + self->input_count; i++) {
        if (graph->tensors[i].role != WEIR_TENSOR_INPUT) continue;
        const char *dtype = weir_json_text_at(input->config, "dtype");
        input++->uses = uses[i] | (dtype && strstr(dtype, "int") ? RESCALES : 0);
    }
    free(uses);
    return WEIR_OK;
}

/* Those of keras.applications that leave their pixels to `preprocess_input`, each known by a layer
 * that only it has. */
static const struct {
    const char *layer, *name;
    weir_feeding feeding;
} applications[] = {
    {"block5_conv3", "VGG", WEIR_FEEDING_CAFFE},
    {"conv2_block1_3_bn", "ResNet", WEIR_FEEDING_CAFFE},
    {"conv2_block1_concat", "DenseNet", WEIR_FEEDING_IMAGENET},
    {"conv2_block1_preact_bn", "ResNetV2", WEIR_FEEDING_SIGNED},
    {"conv_dw_1_relu", "MobileNet", WEIR_FEEDING_SIGNED},
    {"expanded_conv_project", "MobileNet", WEIR_FEEDING_SIGNED},
    {"block2_sepconv1_bn", "Xception", WEIR_FEEDING_SIGNED},
    {"mixed9_0", "InceptionV3", WEIR_FEEDING_SIGNED},
    {"mixed_5b", "InceptionResNetV2", WEIR_FEEDING_SIGNED},
    {"stem_conv1", "NASNet", WEIR_FEEDING_SIGNED},
};

/* Its row, or -1. */
static int find_application(const weir_fitting *self) {
    for (int i = 0; i < self->import.call_count; i++)
        for (int row = 0; row < WEIR_COUNT(applications); row++)
            if (strcmp(self->import.calls[i].name, applications[row].layer) == 0) return row;
    return -1;
}

static bool has_colours(const weir_fitting *self) {
    return self->choice->schema->kind == WEIR_ROWS_IMAGE &&
           self->choice->schema->shape[2] == COLOURS;
}

static weir_phrase name_of(weir_feeding feeding) {
    return weir_option_choice_name(&weir_train_table, "feed", (int)feeding);
}

static weir_feeding inherited_feeding(const json_t *earlier) {
    const char *name = weir_json_text_at(earlier, "feed");
    weir_feeding feeding = WEIR_FEEDING_CAFFE;
    while (feeding > WEIR_FEEDING_PREPARED && (!name || strcmp(name, name_of(feeding).text) != 0))
        feeding--;
    return feeding;
}

/* Floats are taken to be prepared already, but pixels of 8 bits or more are seldom fed as they are.
 */
static weir_feeding feeding_for_weights(weir_fitting *self) {
    const weir_keras_choice *choice = self->choice;
    if (choice->standardises || choice->white < 255) return WEIR_FEEDING_RAW;
    const int row = has_colours(self) ? find_application(self) : -1;
    return row < 0 ? WEIR_FEEDING_PREPARED : applications[row].feeding;
}

/* Returns why, as the end of a sentence. */
static const char *choose(weir_fitting *self, weir_keras_input *input) {
    const weir_keras_choice *choice = self->choice;
    const json_t *earlier = json_array_get(choice->inputs, (size_t)(input - self->inputs));
    input->feeding = WEIR_FEEDING_RAW;
    if (input->uses & LOOKS_UP) return ", since it looks them up";
    if (choice->feeding != WEIR_FEEDING_AUTO) return input->feeding = choice->feeding, "";
    if (input->uses & MASKS) return ", since it finds padding by its value";
    if (earlier) return input->feeding = inherited_feeding(earlier), ", as in the run of --init";
    if (input->uses & RESCALES) return ", since it scales them itself";
    input->feeding = choice->is_trained ? feeding_for_weights(self) : WEIR_FEEDING_PREPARED;
    if (!choice->is_trained)
        return input->uses & WOULD_ADAPT ? ", in place of adapting its Normalization" : "";
    return input->feeding > WEIR_FEEDING_RAW
               ? ", as keras.applications prepares them for this network; if its weights were "
                 "trained on others, say which with --feed"
               : "; if its weights were trained on others, say which with --feed";
}

/* What a stored value is multiplied by on its way into the ring, and what white is stored as. */
static double scale_of(const weir_fitting *self) { return self->choice->schema->scale; }

static double white_of(const weir_fitting *self) {
    const weir_keras_choice *choice = self->choice;
    return choice->standardises ? 255 : choice->white > 0 ? choice->white : 1 / scale_of(self);
}

static weir_layer_phrase values_text(const weir_fitting *self, const weir_keras_input *input) {
    static const char *const pixels[] = {
        [WEIR_FEEDING_UNIT] = "pixels from 0 to 1",
        [WEIR_FEEDING_BYTES] = "pixels from 0 to 255",
        [WEIR_FEEDING_SIGNED] = "pixels from -1 to 1",
        [WEIR_FEEDING_IMAGENET] = "pixels standardised by ImageNet's means and deviations",
        [WEIR_FEEDING_CAFFE] = "BGR pixels from 0 to 255 less ImageNet's means"};
    const weir_keras_choice *choice = self->choice;
    const double factor = input->feeding == WEIR_FEEDING_RAW ? 1 : scale_of(self);
    weir_layer_phrase text;
    if (input->feeding > WEIR_FEEDING_RAW)
        snprintf(text.text, sizeof text, "%s", pixels[input->feeding]);
    else if (input->feeding == WEIR_FEEDING_PREPARED && choice->standardises)
        snprintf(text.text, sizeof text, "standardised values");
    else if (choice->white > 0 && !choice->standardises)
        snprintf(text.text, sizeof text, "%spixels from 0 to %.6g",
                 factor == 1 ? "the source's own " : "", choice->white * factor);
    else
        snprintf(text.text, sizeof text,
                 factor == 1 ? "the source's own values, unscaled" : "the source's values times %g",
                 factor);
    return text;
}

static bool takes(const weir_fitting *self, const weir_keras_input *input, int column) {
    return !self->groups || self->groups[column] == input->group;
}

static bool has_numeric_names(const weir_column *column) {
    for (int i = 0; i < column->categories.count; i++)
        if (!weir_number_parse(column->categories.names[i], &(double){0})) return false;
    return true;
}

static const char *categories_text(const weir_fitting *self, const weir_keras_input *input) {
    for (int i = 0; self->groups && i < column_count(self); i++) {
        if (!takes(self, input, i) || !category_at(self, i)) continue;
        if (input->form != WEIR_CODED && !(input->uses & LOOKS_UP && width_at(self, i) == 1))
            return ", with categories one-hot in sorted order";
        if (!has_numeric_names(category_at(self, i)))
            return ", with categories numbered from 0 in sorted order";
    }
    return "";
}

static weir_layer_phrase subject_text(const weir_fitting *self, const weir_keras_input *input) {
    weir_layer_phrase text = {"the model"};
    if (self->input_count == 1) return text;
    const weir_column *features = self->choice->schema->features;
    const int64_t count = width_of(self, input->group, WEIR_CODED);
    int first = 0;
    while (!takes(self, input, first)) first++;
    const int length =
        snprintf(text.text, sizeof text, "the input '%.60s', of column ", input->name);
    weir_phrase others = {""};
    if (count > 1) snprintf(others.text, sizeof others, " and %lld more", (long long)count - 1);
    if (features)
        snprintf(text.text + length, sizeof text - length, "'%.60s'%s,", features[first].name,
                 others.text);
    else
        snprintf(text.text + length, sizeof text - length, "%d%s,", first, others.text);
    return text;
}

static bool needs_exact_values(const weir_keras_input *input) {
    return input->uses & (LOOKS_UP | MASKS) && input->feeding == WEIR_FEEDING_RAW;
}

static weir_status check_feeding(const weir_fitting *self, const weir_keras_input *input) {
    if (needs_exact_values(input) && scale_of(self) != 1 &&
        self->choice->schema->dtype != WEIR_DTYPE_UINT8)
        return weir_fail(self->err, WEIR_ERR_INPUT,
                         "%s %s, but these rows were taken for pixels; "
                         "ingest them with --scale 1",
                         self->choice->name,
                         input->uses & LOOKS_UP ? "looks its inputs up as codes"
                                                : "finds padding by its value");
    if (input->uses & MASKS && input->feeding == WEIR_FEEDING_PREPARED &&
        self->choice->standardises)
        return weir_fail(
            self->err, WEIR_ERR_USAGE,
            "%s finds padding by its value, which --feed prepared would change; leave that out",
            self->choice->name);
    if (input->feeding < WEIR_FEEDING_IMAGENET || has_colours(self)) return WEIR_OK;
    return weir_fail(self->err, WEIR_ERR_USAGE,
                     "--feed %s is for RGB images, and these rows are not; choose another",
                     name_of(input->feeding).text);
}

static bool keeps_gaps(const weir_keras_input *input) {
    return input->feeding == WEIR_FEEDING_RAW && input->uses & FINDS_GAPS &&
           !(input->uses & LOOKS_UP);
}

/* Those of a model that weir exported. An array's columns are known by their numbers. */
static void find_offsets(const weir_fitting *self, double *offsets) {
    const json_t *stated = json_object_get(self->choice->architecture, "offsets");
    const weir_column *features = self->choice->schema->features;
    for (int column = 0; self->groups && column < column_count(self);
         offsets += width_at(self, column++)) {
        weir_phrase number;
        snprintf(number.text, sizeof number.text, "%d", column);
        const json_t *offset =
            json_object_get(stated, features ? features[column].name : number.text);
        if (!category_at(self, column)) *offsets = json_number_value(offset);
    }
}

/* Tells the feed what to leave unscaled. A code made of a category needs all of its values too. */
static void mark_unscaled(const weir_fitting *self, const weir_keras_input *input, uint8_t *kinds) {
    const uint8_t kind = input->uses & LOOKS_UP                    ? WEIR_INPUT_CODE
                         : input->feeding == WEIR_FEEDING_PREPARED ? WEIR_INPUT_STANDARDISED
                         : keeps_gaps(input)                       ? WEIR_INPUT_WITH_GAPS
                                                                   : WEIR_INPUT_UNSCALED;
    if (input->form == WEIR_WHOLE_ROW)
        for (int i = 0; i < self->model->input_kind_count; i++) kinds[i] = WEIR_MAX(kinds[i], kind);
    for (int column = 0; input->form != WEIR_WHOLE_ROW && column < column_count(self); column++) {
        const uint8_t own =
            input->form == WEIR_CODED && category_at(self, column) ? WEIR_INPUT_CODE : kind;
        for (int left = width_at(self, column); left > 0; left--, kinds++)
            if (takes(self, input, column)) *kinds = WEIR_MAX(*kinds, own);
    }
}

static void note_unadapted(weir_fitting *self) {
    unsigned uses = 0;
    for (int i = 0; i < self->input_count; i++) uses |= self->inputs[i].uses;
    for (int i = 0;
         !self->choice->is_trained && !(uses & WOULD_ADAPT) && i < self->import.call_count; i++) {
        if (!weir_call_adapts(&self->import.calls[i])) continue;
        weir_fitting_note(
            self,
            "the Normalization '%s' changes nothing, since its statistics are weights; "
            "--init would bring them",
            self->import.calls[i].name);
        return;
    }
}

/* The value that the first layer to make a mask looks for, or NaN. */
static float mask_value_of(const weir_import *import) {
    for (const weir_imported_call *call = import->calls; call < import->calls + import->call_count;
         call++) {
        const json_t *config = weir_layer_config(call->layer);
        if (weir_call_is_a(call, "Masking"))
            return (float)json_number_value(json_object_get(config, "mask_value"));
        if (weir_call_is_a(call, "Embedding") && json_is_true(json_object_get(config, "mask_zero")))
            return 0;
        if (call->has_variables) break;
    }
    return NAN;
}

static bool reads_steps(const weir_import *import) {
    for (int i = 0; i < import->call_count; i++)
        if (weir_call_is_a(&import->calls[i], "@(LSTM|GRU|?(Simple)RNN|Bidirectional|Masking)"))
            return true;
    return false;
}

static bool takes_steps(const weir_fitting *self) {
    const weir_keras_input *input = self->inputs;
    const int steps = self->task.sequence.steps;
    return self->input_count == 1 && steps > 0 && input->form == WEIR_WHOLE_ROW &&
           input->shape.sizes[0] == steps && !input->channels_first;
}

/* The feed gives padded steps, and steps of NaN, the value that the model masks. So the others may
 * be standardised. */
static void follow_masking(weir_fitting *self) {
    const int steps = self->task.sequence.steps;
    const bool standardises = self->choice->standardises;
    const float value = mask_value_of(&self->import);
    self->model->shares_scale = self->task.input.rank == 1 && standardises &&
                                (self->task.sequence.is_sequence || reads_steps(&self->import));
    if (isnan(value) || (value != 0 && !standardises)) return;
    self->model->padding =
        (weir_padding){steps, weir_schema_row_values(self->choice->schema) / steps, value, value};
    if (standardises) self->inputs->uses &= ~(unsigned)MASKS;
}

/* A model without a mask reads padded steps, but they still have no targets. */
static void see_to_unmasked_padding(weir_fitting *self) {
    const weir_sequence_shape *rows = &self->task.sequence;
    const weir_keras_input *input = self->inputs;
    if (self->model->padding.steps > 0 || rows->padding.steps == 0 || input->uses & MASKS) return;
    if (rows->target_steps > 0) {
        const bool is_raw = input->feeding == WEIR_FEEDING_RAW && !(input->uses & LOOKS_UP);
        self->model->padding = rows->padding;
        self->model->padding.fed = is_raw && !isnan(rows->padding.value) ? rows->padding.value : 0;
    }
    if (rows->target_steps > 0 || reads_steps(&self->import))
        weir_fitting_note(self,
                          "the rows seem to be padded, but %s has no Masking layer and no "
                          "mask_zero, so it reads those steps too",
                          self->choice->name);
}

weir_status weir_fitting_choose_feeding(weir_fitting *self) {
    weir_model *model = self->model;
    WEIR_TRY(find_uses(self));
    model->input_kind_count = self->groups ? (int)weir_shape_count(self->task.input) : 1;
    model->input_kinds = calloc((size_t)model->input_kind_count, 1);
    model->input_offsets = calloc((size_t)model->input_kind_count, sizeof *model->input_offsets);
    if (!model->input_kinds || !model->input_offsets) return weir_fail_memory(self->err);
    find_offsets(self, model->input_offsets);
    if (takes_steps(self)) follow_masking(self);
    for (weir_keras_input *input = self->inputs; input < self->inputs + self->input_count;
         input++) {
        const char *reason = choose(self, input);
        WEIR_TRY(check_feeding(self, input));
        mark_unscaled(self, input, model->input_kinds);
        if (input < self->inputs + MOST_LISTED)
            weir_fitting_note(self, "%s is fed %s%s%s", subject_text(self, input).text,
                              values_text(self, input).text, categories_text(self, input), reason);
    }
    if (self->input_count > MOST_LISTED)
        weir_fitting_note(self, "the run lists what its other %d inputs are fed",
                          self->input_count - MOST_LISTED);
    note_unadapted(self);
    if (takes_steps(self)) see_to_unmasked_padding(self);
    return WEIR_OK;
}

/* ---- The nodes ------------------------------------------------------------------------------ */

/* An input gets value * factor + shift of what is in the ring, and may then have its colours seen
 * to.
 */
typedef struct affine {
    double factor, shift;
} affine;

static affine affine_for(const weir_fitting *self, weir_feeding feeding) {
    const double to_unit = 1 / (scale_of(self) * white_of(self));
    switch (feeding) {
    case WEIR_FEEDING_RAW: return (affine){1 / scale_of(self)};
    case WEIR_FEEDING_UNIT:
    case WEIR_FEEDING_IMAGENET: return (affine){to_unit};
    case WEIR_FEEDING_BYTES:
    case WEIR_FEEDING_CAFFE: return (affine){255 * to_unit};
    case WEIR_FEEDING_SIGNED: return (affine){2 * to_unit, -1};
    default: return (affine){1};
    }
}

/* Takes `values` over. */
static int with_constant(weir_call *call, int x, const char *operation, json_t *values) {
    call->importer->out_of_memory |= !values;
    const int y = weir_call_binary(call, x, weir_call_constant(call, values), "%s", operation);
    json_decref(values);
    return y;
}

static int scaled(const weir_fitting *self, weir_call *call, int x, weir_feeding feeding) {
    const affine map = affine_for(self, feeding);
    if ((float)map.factor != 1 || map.shift != 0)
        x = weir_call_unary(call, x, "affine:scale=%.9g:shift=%.9g", map.factor, map.shift);
    if (feeding == WEIR_FEEDING_CAFFE)
        return with_constant(call, weir_call_slice(call, x, 2, COLOURS - 1, COLOURS, -1),
                             "subtract", json_pack("[fff]", 103.939, 116.779, 123.68));
    if (feeding != WEIR_FEEDING_IMAGENET) return x;
    x = with_constant(call, x, "subtract", json_pack("[fff]", 0.485, 0.456, 0.406));
    return with_constant(call, x, "divide", json_pack("[fff]", 0.229, 0.224, 0.225));
}

/* A category's code is its name if all of its names are numbers, and otherwise its place. */
static int code_of(weir_call *call, int one_hot, const weir_column *column) {
    json_t *names = weir_column_sorted_names(column), *codes = names ? json_array() : NULL;
    const bool is_numeric = has_numeric_names(column);
    for (size_t i = 0; i < json_array_size(names); i++) {
        double code = (double)i;
        if (is_numeric) weir_number_parse(json_string_value(json_array_get(names, i)), &code);
        weir_json_push(&codes, json_real(code));
    }
    json_decref(names);
    return weir_call_reduce(call, with_constant(call, one_hot, "multiply", codes), "sum", 1, true);
}

/* Where no category is hot, that is 0 / 0. */
static int code_or_nan(weir_call *call, int one_hot, const weir_column *column) {
    const int code = code_of(call, one_hot, column);
    return weir_call_binary(call, code, weir_call_reduce(call, one_hot, "sum", 1, true), "divide");
}

/* Neighbouring columns are taken together. */
static int gather(const weir_fitting *self, weir_call *call, int row,
                  const weir_keras_input *input) {
    int *parts = NULL, count = 0;
    for (int column = 0, first = 0, end = 0; column < column_count(self); column++) {
        const bool codes = input->form == WEIR_CODED;
        const weir_column *coded = codes ? category_at(self, column) : NULL;
        end += width_at(self, column);
        if (takes(self, input, column)) {
            const int next = column + 1;
            if (!coded && next < column_count(self) && takes(self, input, next) &&
                !(codes && category_at(self, next)))
                continue;
            if ((call->importer->out_of_memory |= !weir_grow(&parts, count, sizeof *parts))) break;
            const int part = weir_call_slice(call, row, 0, first, end - first, 1);
            parts[count++] =
                coded ? (keeps_gaps(input) ? code_or_nan : code_of)(call, part, coded) : part;
        }
        first = end;
    }
    const int x = count > 1 ? weir_call_node(call, parts, count, "concat")
                  : count   ? *parts
                            : WEIR_NO_TENSOR;
    free(parts);
    return x;
}

void weir_fitting_add_inputs(const weir_fitting *self, weir_call *call) {
    weir_call own = weir_call_for(call->importer, "input", NULL);
    const int row = weir_call_input(&own, "", self->task.input);
    for (const weir_keras_input *input = self->inputs; input < self->inputs + self->input_count;
         input++) {
        int x = input->form == WEIR_WHOLE_ROW ? row : gather(self, &own, row, input);
        x = scaled(self, &own, x, input->feeding);
        /* Bytes that were scaled there and back may fall just short of their codes. */
        if (needs_exact_values(input) && scale_of(self) != 1) x = weir_call_unary(&own, x, "round");
        if (input->channels_first) x = weir_call_move_axis(&own, x, 2, 0);
        call->inputs.items[call->inputs.count++] = weir_call_reshape(&own, x, input->shape);
    }
}

static json_t *describe_input(const weir_fitting *self, const weir_keras_input *input) {
    static const char *const forms[] = {"row", "one-hot", "codes"};
    const affine map = affine_for(self, input->feeding);
    json_t *json = json_pack("{ss so ss sf sf}", "name", input->name, "shape",
                             weir_shape_to_json(input->shape), "feed", name_of(input->feeding).text,
                             "factor", map.factor, "shift", map.shift);
    if (input->channels_first) weir_json_put(&json, "channels_first", json_true());
    if (input->form == WEIR_WHOLE_ROW) return json;
    json_t *columns = json_array();
    for (int i = 0; i < column_count(self); i++)
        if (takes(self, input, i)) weir_json_push(&columns, json_integer(i));
    weir_json_put(&json, "columns", columns);
    weir_json_put(&json, "categories", json_string(forms[input->form]));
    return json;
}

void weir_fitting_describe_inputs(const weir_fitting *self, json_t **keras) {
    json_t *inputs = json_array(), *fed = json_array();
    for (const weir_keras_input *input = self->inputs; input < self->inputs + self->input_count;
         input++) {
        char text[1024];
        snprintf(text, sizeof text, "%s is fed %s%s", subject_text(self, input).text,
                 values_text(self, input).text, categories_text(self, input));
        weir_json_push(&inputs, describe_input(self, input));
        weir_json_push(&fed, weir_json_text(text));
    }
    weir_json_put(keras, "inputs", inputs);
    weir_json_put(keras, "fed", fed);
}
