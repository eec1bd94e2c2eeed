#include "pipeline/model/spec.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "pipeline/model/composite.h"

#define RESIDUAL "residual"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { LARGEST_FILE_BYTES = 1 << 20 };

static bool merges(const weir_op_def *def) { return def->inputs == WEIR_TWO_OR_MORE; }

static weir_status refuse_name(const char *name, weir_error *err) {
    if (strncasecmp(name, "resnet", 6) == 0)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "a preset is the whole model, and one of resnet18, resnet34, resnet50, "
                         "resnet101 and resnet152");
    char names[640] = "";
    const weir_op_def *def = NULL;
    for (int i = 0; (def = weir_model_def_at(i)); i++)
        if (!def->is_internal)
            snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s, ", def->name,
                     merges(def) ? "(...)" : "");
    return weir_fail(err, WEIR_ERR_USAGE,
                     "there is no such layer; there are %sand " RESIDUAL "(...)", names);
}

typedef struct parser {
    weir_spec *spec;
    int depth;
    int opened[WEIR_MOST_NESTING]; /* The item that began each bracket. */
    bool has_bar[WEIR_MOST_NESTING];
} parser;

static const char *name_of(const weir_spec_item *item) {
    return item->kind == WEIR_SPEC_RESIDUAL ? RESIDUAL : item->layer.def->name;
}

static weir_status add(parser *self, weir_spec_item item, weir_error *err) {
    if (self->spec->count == WEIR_MOST_LAYERS)
        return weir_fail(err, WEIR_ERR_USAGE, "a model may have at most %d layers",
                         WEIR_MOST_LAYERS);
    self->spec->items[self->spec->count++] = item;
    return WEIR_OK;
}

static weir_status refuse_branches(const weir_op_def *def, weir_error *err) {
    return weir_fail(err, WEIR_ERR_USAGE,
                     "%s takes two or more branches of layers, as in %s(dense:8,relu|dense:8); "
                     "identity is a branch that changes nothing",
                     def->name, def->name);
}

static weir_status add_layer(parser *self, char *text, weir_error *err) {
    const char *name = weir_next_field(&text, ":");
    const weir_op_def *def = weir_model_def_named(name);
    if (!def || def->is_internal) return refuse_name(name, err);
    if (merges(def)) return refuse_branches(def, err);
    weir_spec_item item = {WEIR_SPEC_LAYER};
    WEIR_TRY(weir_layer_parse(&item.layer, def, text, err));
    return add(self, item, err);
}

static weir_status open_bracket(parser *self, const char *name, weir_error *err) {
    const bool is_residual = strcasecmp(name, RESIDUAL) == 0;
    const weir_op_def *def = is_residual ? &weir_op_add : weir_op_def_named(name);
    if (!def || !merges(def)) return refuse_name(name, err);
    if (self->depth == WEIR_MOST_NESTING)
        return weir_fail(err, WEIR_ERR_USAGE, "residuals and branches nest at most %d deep",
                         WEIR_MOST_NESTING);
    self->has_bar[self->depth] = false;
    self->opened[self->depth++] = self->spec->count;
    return add(
        self,
        (weir_spec_item){is_residual ? WEIR_SPEC_RESIDUAL : WEIR_SPEC_BRANCHES, weir_layer_of(def)},
        err);
}

static weir_status end_branch(parser *self, weir_spec_kind kind, weir_error *err) {
    const weir_spec_item *items = self->spec->items;
    const weir_spec_item *opening = self->depth > 0 ? &items[self->opened[self->depth - 1]] : NULL;
    if (kind == WEIR_SPEC_BAR && (!opening || opening->kind != WEIR_SPEC_BRANCHES))
        return weir_fail(err, WEIR_ERR_USAGE,
                         "a | stands only between the branches of add(, multiply( or concat(");
    if (!opening) return weir_fail(err, WEIR_ERR_USAGE, "a ) closes no residual(");
    const weir_spec_kind last = items[self->spec->count - 1].kind;
    const bool is_empty = last != WEIR_SPEC_LAYER && last != WEIR_SPEC_CLOSE;
    self->has_bar[self->depth - 1] |= kind == WEIR_SPEC_BAR;
    if (opening->kind == WEIR_SPEC_BRANCHES && (is_empty || !self->has_bar[self->depth - 1]))
        return refuse_branches(opening->layer.def, err);
    if (is_empty) return weir_fail(err, WEIR_ERR_USAGE, "residual() needs layers inside");
    self->depth -= kind == WEIR_SPEC_CLOSE;
    return add(self, (weir_spec_item){kind}, err);
}

/* What stands between two commas: layers, and the brackets and bars round them. */
static weir_status parse_word(parser *self, char *word, weir_error *err) {
    for (char mark = ','; word;) {
        const bool follows_bracket = mark == ')';
        mark = word[strcspn(word, "(|)")];
        char *text = weir_next_field(&word, "(|)");
        if (*text && follows_bracket)
            return weir_fail(err, WEIR_ERR_USAGE, "a comma must follow the )");
        if (mark == '(')
            WEIR_TRY(open_bracket(self, text, err));
        else if (*text)
            WEIR_TRY(add_layer(self, text, err));
        if (mark == '|' || mark == ')')
            WEIR_TRY(end_branch(self, mark == '|' ? WEIR_SPEC_BAR : WEIR_SPEC_CLOSE, err));
    }
    return WEIR_OK;
}

static weir_status parse_line(parser *self, char *line, weir_error *err) {
    int number = 0;
    for (char *word = NULL; (word = weir_next_field(&line, ","));) {
        char typed[64];
        snprintf(typed, sizeof typed, "%s", word);
        number += *word != '\0';
        if (parse_word(self, word, err) == WEIR_OK) continue;
        weir_error_prefix(err, "--model, layer %d, '%s': ", number, typed);
        return err->status;
    }
    if (self->depth == 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE, "--model has a %s( with no )",
                     name_of(&self->spec->items[self->opened[self->depth - 1]]));
}

const weir_preset weir_presets[] = {
    {"resnet18", {2, 2, 2, 2}, false},  {"resnet34", {3, 4, 6, 3}, false},
    {"resnet50", {3, 4, 6, 3}, true},   {"resnet101", {3, 4, 23, 3}, true},
    {"resnet152", {3, 8, 36, 3}, true},
};

enum { STAGES = 4, FIRST_WIDTH = 64, EXPANSION = 4 };

int weir_preset_convolutions(const weir_preset *preset) {
    int count = 1 + (STAGES - 1) + preset->bottlenecks; /* The first, and the shortcuts'. */
    for (int stage = 0; stage < STAGES; stage++)
        count += preset->blocks[stage] * (2 + preset->bottlenecks);
    return count;
}

#define CONV "conv:%d:%d:stride=%d:pad=%d:nobias:he," WEIR_PYTORCH_NORM

static weir_status add_block(parser *self, bool bottleneck, int width, int stride,
                             weir_error *err) {
    char text[256];
    if (bottleneck)
        snprintf(text, sizeof text, "residual(" CONV ",relu," CONV ",relu," CONV "),relu", width, 1,
                 1, 0, width, 3, stride, 1, EXPANSION * width, 1, 1, 0);
    else
        snprintf(text, sizeof text, "residual(" CONV ",relu," CONV "),relu", width, 3, stride, 1,
                 width, 3, 1, 1);
    return parse_line(self, text, err);
}

static weir_status add_resnet(parser *self, const weir_preset *preset, weir_error *err) {
    char stem[128], head[] = "globalavgpool,dense";
    snprintf(stem, sizeof stem, CONV ",relu,maxpool:3:stride=2:pad=1", FIRST_WIDTH, 7, 2, 3);
    self->spec->preset = preset->name;
    WEIR_TRY(parse_line(self, stem, err));
    for (int stage = 0; stage < STAGES; stage++)
        for (int block = 0; block < preset->blocks[stage]; block++)
            WEIR_TRY(add_block(self, preset->bottlenecks, FIRST_WIDTH << stage,
                               stage > 0 && block == 0 ? 2 : 1, err));
    return parse_line(self, head, err);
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
        const char *layers = weir_next_field(&row, "#");
        size_t length = strlen(layers);
        if (length > 0 && end > *line && end[-1] != ',') *end++ = ',';
        end = (char *)memmove(end, layers, length) + length;
    }
    *end = '\0';
    return WEIR_OK;
}

weir_status weir_spec_parse(const char *text, weir_spec **spec, weir_error *err) {
    char *line = NULL;
    parser self = { *spec = calloc(1, sizeof **spec)};
    weir_status status = *spec ? weir_spec_read(text, &line, err) : weir_fail_memory(err);
    const weir_preset *preset = NULL;
    for (int i = 0; status == WEIR_OK && i < WEIR_PRESET_COUNT; i++)
        if (strcasecmp(line, weir_presets[i].name) == 0) preset = &weir_presets[i];
    if (status == WEIR_OK)
        status = preset ? add_resnet(&self, preset, err) : parse_line(&self, line, err);
    free(line);
    return status;
}

char *weir_spec_text(const weir_spec *spec) {
    if (spec->preset) return strdup(spec->preset);
    char *text = calloc((size_t)spec->count + 1, sizeof(weir_layer_phrase){0}.text), *end = text;
    for (const weir_spec_item *at = spec->items; text && at < spec->items + spec->count; at++) {
        if (at->kind == WEIR_SPEC_BAR || at->kind == WEIR_SPEC_CLOSE) {
            *end++ = at->kind == WEIR_SPEC_BAR ? '|' : ')';
            continue;
        }
        if (end > text && !strchr("(|", end[-1])) *end++ = ',';
        end = at->kind == WEIR_SPEC_LAYER ? stpcpy(end, weir_layer_text(&at->layer).text)
                                          : stpcpy(stpcpy(end, name_of(at)), "(");
    }
    return text;
}
