#include "pipeline/model/spec.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "pipeline/model/preset.h"

#define FORK_NAME "residual"
#define BLANKS " \t\r"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum {
    LARGEST_FILE_BYTES = 1 << 20,
    MOST_UNITS = 1 << 24,
    MOST_WINDOW = 255,
    MOST_MAX_WINDOW = 16
};

static const weir_layer_spec known_layers[] = {
    {WEIR_LAYER_DENSE, "dense"},
    {WEIR_LAYER_CONV, "conv"},
    {WEIR_LAYER_POOL, "maxpool", .pooling = WEIR_POOLING_MAX},
    {WEIR_LAYER_POOL, "avgpool", .pooling = WEIR_POOLING_AVERAGE},
    {WEIR_LAYER_POOL, "globalavgpool", .pooling = WEIR_POOLING_AVERAGE, .global = true},
    {WEIR_LAYER_BATCHNORM, "batchnorm"},
    {WEIR_LAYER_DROPOUT, "dropout"},
    {WEIR_LAYER_FLATTEN, "flatten"},
    {WEIR_LAYER_ACTIVATION, "relu", WEIR_ACTIVATION_RELU},
    {WEIR_LAYER_ACTIVATION, "leakyrelu", WEIR_ACTIVATION_LEAKYRELU},
    {WEIR_LAYER_ACTIVATION, "gelu", WEIR_ACTIVATION_GELU},
    {WEIR_LAYER_ACTIVATION, "tanh", WEIR_ACTIVATION_TANH},
    {WEIR_LAYER_ACTIVATION, "sigmoid", WEIR_ACTIVATION_SIGMOID},
};

/* Cuts the next field off `*rest` and trims it. NULL when there are no more. */
static char *next_field(char **rest, const char *separators) {
    char *field = strsep(rest, separators);
    if (!field) return NULL;
    field += strspn(field, BLANKS);
    for (char *end = field + strlen(field); end > field && strchr(BLANKS, end[-1]);) *--end = '\0';
    return field;
}

static bool parse_count(const char *text, int most, int *count) {
    double value = 0;
    if (!text || !weir_number_parse(text, &value) || value < 1 || value > most) return false;
    *count = (int)value;
    return *count == value;
}

static bool parse_rate(const char *text, float *rate) {
    double value = 0;
    if (!text || !weir_number_parse(text, &value) || value < 0 || value >= 1) return false;
    *rate = (float)value;
    return *rate < 1;
}

static int usual_stride(const weir_layer_spec *layer) {
    return layer->kind == WEIR_LAYER_POOL ? layer->window : 1;
}

static bool parse_modifier(weir_layer_spec *layer, const char *word) {
    bool convolves = layer->kind == WEIR_LAYER_CONV;
    if (strcasecmp(word, "same") == 0) return layer->same = true;
    if (convolves && strcasecmp(word, "nobias") == 0) return layer->no_bias = true;
    if (convolves && strcasecmp(word, "he") == 0) return layer->he = true;
    if (strcasecmp(word, "pad=0") == 0) return true;
    if (strncasecmp(word, "pad=", 4) == 0)
        return parse_count(word + 4, layer->window - 1, &layer->pad);
    return strncasecmp(word, "stride=", 7) == 0 &&
           parse_count(word + 7, MOST_WINDOW, &layer->stride);
}

static bool parse_window(weir_layer_spec *layer, const char *size, char *rest, int most) {
    if (!parse_count(size, most, &layer->window)) return false;
    layer->stride = usual_stride(layer);
    for (const char *word = NULL; (word = next_field(&rest, ":"));)
        if (!parse_modifier(layer, word)) return false;
    return !layer->same || layer->pad == 0;
}

static const char *parse_pool(weir_layer_spec *layer, const char *size, char *rest) {
    if (layer->global) return size ? "no argument" : NULL;
    bool max = layer->pooling == WEIR_POOLING_MAX;
    if (parse_window(layer, size, rest, max ? MOST_MAX_WINDOW : MOST_WINDOW)) return NULL;
    return max ? "a size up to 16, as in maxpool:2 or maxpool:3:stride=2:same"
               : "a size up to 255, as in avgpool:2 or avgpool:3:stride=2:same";
}

/* Returns NULL, or what the layer takes. */
static const char *parse_arguments(weir_layer_spec *layer, char *rest) {
    const char *first = next_field(&rest, ":");
    switch (layer->kind) {
    case WEIR_LAYER_DENSE:
        if (!first || (parse_count(first, MOST_UNITS, &layer->units) && !rest)) return NULL;
        return "a whole number of units from 1 to 16777216, as in dense:64";
    case WEIR_LAYER_CONV: {
        const char *size = next_field(&rest, ":");
        if (parse_count(first, MOST_UNITS, &layer->units) &&
            parse_window(layer, size, rest, MOST_WINDOW))
            return NULL;
        return "filters and a kernel size, as in conv:32:3, and then any of :stride=S, :same or "
               ":pad=P (less than the size), :nobias and :he";
    }
    case WEIR_LAYER_POOL: return parse_pool(layer, first, rest);
    case WEIR_LAYER_DROPOUT:
        if (parse_rate(first, &layer->rate) && !rest) return NULL;
        return "a rate from 0 to below 1, as in dropout:0.2";
    case WEIR_LAYER_BATCHNORM:
        layer->torch = first && strcasecmp(first, "torch") == 0;
        layer->keras = first && strcasecmp(first, "keras") == 0;
        return !first || ((layer->torch || layer->keras) && !rest)
                   ? NULL
                   : "no argument, :torch or :keras";
    default: return first ? "no argument" : NULL;
    }
}

static weir_status refuse_name(const char *name, weir_error *err) {
    if (strcasecmp(name, "softmax") == 0)
        return weir_fail(err, WEIR_ERR_USAGE, "leave softmax out: the loss applies it");
    if (strncasecmp(name, "resnet", 6) == 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "a preset is the whole model, and one of resnet18, resnet34, resnet50, "
                         "resnet101 and resnet152");
    char names[256] = "";
    for (int i = 0, length = 0; i < WEIR_COUNT(known_layers); i++)
        length += snprintf(names + length, sizeof names - length, i ? ", %s" : "%s",
                           known_layers[i].name);
    return weir_fail(err, WEIR_ERR_USAGE, "there is no such layer; there are %s and residual(...)",
                     names);
}

static weir_status parse_layer(weir_layer_spec *layer, char *text, weir_error *err) {
    const char *name = next_field(&text, ":");
    for (int i = 0; i < WEIR_COUNT(known_layers); i++) {
        if (strcasecmp(name, known_layers[i].name) != 0) continue;
        *layer = known_layers[i];
        const char *wanted = parse_arguments(layer, text);
        return wanted ? weir_fail(err, WEIR_ERR_USAGE, "%s takes %s", layer->name, wanted)
                      : WEIR_OK;
    }
    return refuse_name(name, err);
}

typedef struct parser {
    weir_layer_spec *layers;
    int count, depth;
} parser;

static weir_status add(parser *self, weir_layer_spec layer, weir_error *err) {
    if (self->count == WEIR_MOST_LAYERS)
        return weir_fail(err, WEIR_ERR_USAGE, "a model may have at most %d layers",
                         WEIR_MOST_LAYERS);
    self->depth += (layer.kind == WEIR_LAYER_FORK) - (layer.kind == WEIR_LAYER_JOIN);
    if (self->depth < 0) return weir_fail(err, WEIR_ERR_USAGE, "a ) closes no residual(");
    if (self->depth > WEIR_MOST_NESTING)
        return weir_fail(err, WEIR_ERR_USAGE, "residuals nest at most %d deep", WEIR_MOST_NESTING);
    if (layer.kind == WEIR_LAYER_JOIN && self->layers[self->count - 1].kind == WEIR_LAYER_FORK)
        return weir_fail(err, WEIR_ERR_USAGE, "residual() needs layers inside");
    self->layers[self->count++] = layer;
    return WEIR_OK;
}

static bool take_fork(char **word) {
    if (strncasecmp(*word, FORK_NAME, strlen(FORK_NAME)) != 0) return false;
    char *bracket = *word + strlen(FORK_NAME);
    bracket += strspn(bracket, BLANKS);
    if (*bracket == '(') *word = bracket + 1 + strspn(bracket + 1, BLANKS);
    return *bracket == '(';
}

/* What stands between two commas: a layer, with any brackets that open before it or close after. */
static weir_status parse_word(parser *self, char *word, weir_error *err) {
    while (take_fork(&word))
        WEIR_TRY(add(self, (weir_layer_spec){WEIR_LAYER_FORK, FORK_NAME "("}, err));
    char *inside = next_field(&word, ")");
    weir_layer_spec layer;
    if (*inside) WEIR_TRY(parse_layer(&layer, inside, err));
    if (*inside) WEIR_TRY(add(self, layer, err));
    while (word) {
        WEIR_TRY(add(self, (weir_layer_spec){WEIR_LAYER_JOIN, ")"}, err));
        if (*next_field(&word, ")"))
            return weir_fail(err, WEIR_ERR_USAGE, "a comma must follow the )");
    }
    return WEIR_OK;
}

static weir_status parse_line(parser *self, char *line, weir_error *err) {
    int number = 0;
    for (char *word = NULL; (word = next_field(&line, ","));) {
        char typed[64];
        snprintf(typed, sizeof typed, "%s", word);
        number += *word != '\0';
        if (parse_word(self, word, err) == WEIR_OK) continue;
        weir_error_prefix(err, "--model, layer %d, '%s': ", number, typed);
        return err->status;
    }
    return self->depth == 0 ? WEIR_OK
                            : weir_fail(err, WEIR_ERR_USAGE, "--model has a residual( with no )");
}

static weir_status read_text(const char *text, char **copy, weir_error *err) {
    if (text[0] != '@') return (*copy = strdup(text)) ? WEIR_OK : weir_fail_memory(err);
    size_t bytes = 0;
    WEIR_TRY(weir_file_read(text + 1, LARGEST_FILE_BYTES, copy, &bytes, err));
    if (strlen(*copy) == bytes) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "%s is not UTF-8 text; save it as that", text + 1);
}

weir_status weir_spec_read(const char *text, char **line, weir_error *err) {
    *line = NULL;
    WEIR_TRY(read_text(text, line, err));
    char *rest = *line + (strncmp(*line, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0), *end = *line;
    for (char *row = NULL; (row = strsep(&rest, "\r\n"));) {
        const char *layers = next_field(&row, "#");
        size_t length = strlen(layers);
        if (length > 0 && end > *line && end[-1] != ',') *end++ = ',';
        end = (char *)memmove(end, layers, length) + length;
    }
    *end = '\0';
    return WEIR_OK;
}

weir_status weir_spec_parse(const char *text, weir_layer_spec **layers, int *count,
                            weir_error *err) {
    char *line = NULL;
    *layers = calloc(WEIR_MOST_LAYERS, sizeof **layers);
    weir_status status = *layers ? weir_spec_read(text, &line, err) : weir_fail_memory(err);
    parser self = {*layers};
    if (status == WEIR_OK) self.count = weir_preset_layers(line, *layers);
    if (status == WEIR_OK && self.count == 0) status = parse_line(&self, line, err);
    *count = self.count;
    free(line);
    return status;
}

weir_phrase weir_layer_spec_text(const weir_layer_spec *layer) {
    weir_phrase phrase;
    char *end = stpcpy(phrase.text, layer->name); /* The longest is 46 characters. */
    if (layer->units > 0) end += sprintf(end, ":%d", layer->units);
    if (layer->window > 0) end += sprintf(end, ":%d", layer->window);
    if (layer->window > 0 && layer->stride != usual_stride(layer))
        end += sprintf(end, ":stride=%d", layer->stride);
    if (layer->same) end = stpcpy(end, ":same");
    if (layer->pad > 0) end += sprintf(end, ":pad=%d", layer->pad);
    if (layer->no_bias) end = stpcpy(end, ":nobias");
    if (layer->he) end = stpcpy(end, ":he");
    if (layer->torch) end = stpcpy(end, ":torch");
    if (layer->keras) end = stpcpy(end, ":keras");
    if (layer->kind == WEIR_LAYER_DROPOUT)
        sprintf(end, ":%.24s", weir_float_text(layer->rate).text);
    return phrase;
}

char *weir_spec_text(const weir_layer_spec *layers, int count) {
    if (count > 0 && layers->preset) return strdup(layers->preset);
    char *text = calloc((size_t)count + 1, sizeof(weir_phrase){0}.text), *end = text;
    for (int i = 0; text && i < count; i++) {
        if (i > 0 && layers[i - 1].kind != WEIR_LAYER_FORK && layers[i].kind != WEIR_LAYER_JOIN)
            *end++ = ',';
        end = stpcpy(end, weir_layer_spec_text(&layers[i]).text);
    }
    return text;
}
