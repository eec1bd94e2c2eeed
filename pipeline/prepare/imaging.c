#include "pipeline/prepare/imaging.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"

enum { MOST_SIDE = 16384 };

/* A number from 1 to MOST_SIDE, or 0. It moves `*text` past the digits. */
static int take_pixels(const char **text) {
    size_t digits = strspn(*text, "0123456789");
    long pixels = digits > 0 && digits < 6 ? strtol(*text, NULL, 10) : 0;
    *text += digits;
    return pixels <= MOST_SIDE ? (int)pixels : 0;
}

static bool take_word(const char **text, const char *word) {
    bool found = strncmp(*text, word, strlen(word)) == 0;
    if (found) *text += strlen(word);
    return found;
}

static weir_status parse_resize(weir_imaging_rule *rule, const char *text, int channels,
                                weir_error *err) {
    const char *at = text;
    rule->height = rule->width = take_pixels(&at);
    if (take_word(&at, "x") || take_word(&at, "X")) rule->height = take_pixels(&at);
    int64_t values = (int64_t)rule->height * rule->width * channels;
    if (!*at && values > 0 && values <= WEIR_MAX_ROW_VALUES) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--resize takes a width and a height, such as 160x120, or one side, not '%s'",
                     text);
}

static weir_status parse_augment(weir_imaging_rule *rule, const char *text, weir_error *err) {
    if (strcmp(text, "none") == 0) return WEIR_OK;
    const char *at = text;
    bool known = true;
    do {
        if (take_word(&at, "flip"))
            rule->flip = true;
        else
            known = take_word(&at, "crop:") && (rule->crop = take_pixels(&at)) > 0;
    } while (known && take_word(&at, ","));
    if (known && !*at) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--augment takes flip, crop:PIXELS or both, as in flip,crop:4, not '%s'",
                     text);
}

weir_status weir_imaging_rule_parse(weir_imaging_rule *rule, const char *resize,
                                    const char *augment, const weir_schema *schema,
                                    weir_error *err) {
    *rule = (weir_imaging_rule){0};
    if ((resize || augment) && schema->rank != 3)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "--%s is for images, and these rows are not; leave it out",
                         resize ? "resize" : "augment");
    if (resize) WEIR_TRY(parse_resize(rule, resize, schema->shape[2], err));
    if (augment) WEIR_TRY(parse_augment(rule, augment, err));
    if (rule->height == schema->shape[0] && rule->width == schema->shape[1])
        rule->height = rule->width = 0;
    weir_schema view = weir_imaging_view(*rule, schema);
    if (rule->crop == 0 || rule->crop < WEIR_MIN(view.shape[0], view.shape[1])) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "--augment crop:%d could shift all of a %dx%d image away; use fewer pixels",
                     rule->crop, view.shape[1], view.shape[0]);
}

weir_schema weir_imaging_view(weir_imaging_rule rule, const weir_schema *stored) {
    weir_schema view = *stored;
    if (rule.height > 0) {
        view.shape[0] = rule.height;
        view.shape[1] = rule.width;
    }
    return view;
}

static weir_axis rows_of(const weir_imaging *imaging) {
    return (weir_axis){imaging->stored_height, 0, imaging->stored_height, imaging->height};
}

static weir_axis columns_of(const weir_imaging *imaging) {
    return (weir_axis){imaging->stored_width, 0, imaging->stored_width, imaging->width};
}

void weir_imaging_layout(weir_imaging *imaging, weir_imaging_rule rule, const weir_schema *stored,
                         weir_arena *arena) {
    weir_schema view = weir_imaging_view(rule, stored);
    *imaging = (weir_imaging){rule,          stored->shape[0], stored->shape[1],
                              view.shape[0], view.shape[1],    view.shape[2]};
    if (stored->rank == 3 && weir_model_standardises(stored) && !weir_imaging_rule_is_empty(rule))
        imaging->standardised =
            weir_arena_take(arena, weir_schema_row_values(stored), sizeof(float));
    if (rule.height == 0) return;
    size_t pixel_bytes = imaging->channels * sizeof(float);
    size_t most_taps = (size_t)weir_axis_most_taps(columns_of(imaging));
    imaging->column_taps = weir_arena_take(arena, imaging->width, sizeof(weir_taps));
    imaging->column_weights = weir_arena_take(arena, imaging->width, most_taps * sizeof(float));
    imaging->row_weights =
        weir_arena_take(arena, weir_axis_most_taps(rows_of(imaging)), sizeof(float));
    imaging->blended_row = weir_arena_take(arena, imaging->stored_width, pixel_bytes);
    imaging->resized_row = weir_arena_take(arena, imaging->width, pixel_bytes);
    for (int x = 0; imaging->column_taps && x < imaging->width; x++)
        imaging->column_taps[x] =
            weir_axis_taps(columns_of(imaging), x, imaging->column_weights + x * most_taps);
}

/* Rows are blended first, since that vectorises whatever the channels. */
static const float *resize_row(weir_imaging *imaging, const float *image, int y) {
    size_t channels = (size_t)imaging->channels, stored_values = imaging->stored_width * channels;
    float *restrict blended = imaging->blended_row, *resized = imaging->resized_row;
    weir_taps rows = weir_axis_taps(rows_of(imaging), y, imaging->row_weights);
    memset(blended, 0, stored_values * sizeof *blended);
    for (int tap = 0; tap < rows.count; tap++) {
        const float *row = image + (rows.first + tap) * stored_values;
        float weight = imaging->row_weights[tap];
        for (size_t i = 0; i < stored_values; i++) blended[i] += weight * row[i];
    }
    size_t most_taps = (size_t)weir_axis_most_taps(columns_of(imaging));
    for (int x = 0; x < imaging->width; x++) {
        weir_taps columns = imaging->column_taps[x];
        const float *weights = imaging->column_weights + x * most_taps;
        for (size_t channel = 0; channel < channels; channel++) {
            float sum = 0;
            for (int tap = 0; tap < columns.count; tap++)
                sum += weights[tap] * blended[(columns.first + tap) * channels + channel];
            *resized++ = sum;
        }
    }
    return imaging->resized_row;
}

typedef struct augmentation {
    bool flipped;
    int down, right; /* Where the crop lies, from the image's own corner. */
} augmentation;

static augmentation draw(weir_imaging_rule rule, uint64_t key) {
    uint64_t shifts = 2 * (uint64_t)rule.crop + 1;
    return (augmentation){rule.flip && weir_random_at(key, 0) % 2,
                          (int)(weir_random_at(key, 1) % shifts) - rule.crop,
                          (int)(weir_random_at(key, 2) % shifts) - rule.crop};
}

static void place_row(const weir_imaging *imaging, const float *row, float scale,
                      augmentation drawn, float *restrict to) {
    ptrdiff_t channels = imaging->channels, width = imaging->width;
    ptrdiff_t begin = WEIR_MAX(0, -drawn.right), end = WEIR_MIN(width, width - drawn.right);
    if (!drawn.flipped) {
        for (ptrdiff_t i = begin * channels; i < end * channels; i++)
            to[i] = row[i + drawn.right * channels] * scale;
        return;
    }
    for (ptrdiff_t x = begin; x < end; x++)
        for (ptrdiff_t channel = 0; channel < channels; channel++)
            to[x * channels + channel] =
                row[(width - 1 - x - drawn.right) * channels + channel] * scale;
}

/* Grey takes the means of the colours' figures. An alpha becomes 0 where it is opaque. */
weir_imagenet_figures weir_imagenet_figures_for(int channels) {
    static const float means[] = {0.485F, 0.456F, 0.406F, 1, 0.449F, 1},
                       stds[] = {0.229F, 0.224F, 0.225F, 0.226F, 0.226F, 0.226F};
    int first = channels <= 2 ? 4 : 0;
    return (weir_imagenet_figures){means + first, stds + first};
}

static void standardise(const weir_imaging *imaging, float *values) {
    const weir_imagenet_figures figures = weir_imagenet_figures_for(imaging->channels);
    for (size_t pixels = (size_t)imaging->height * imaging->width; pixels > 0; pixels--)
        for (int i = 0; i < imaging->channels; i++, values++)
            *values = (*values - figures.mean[i]) / figures.std[i];
}

static void apply(weir_imaging *imaging, const float *image, float scale, const uint64_t *key,
                  float *inputs) {
    augmentation drawn = key ? draw(imaging->rule, *key) : (augmentation){0};
    size_t row_values = (size_t)imaging->width * imaging->channels;
    for (int y = 0; y < imaging->height; y++) {
        float *to = inputs + y * row_values;
        int from = y + drawn.down;
        bool padding = from < 0 || from >= imaging->height;
        if (padding || drawn.right != 0) memset(to, 0, row_values * sizeof *to);
        if (padding) continue;
        const float *row =
            imaging->resized_row ? resize_row(imaging, image, from) : image + from * row_values;
        place_row(imaging, row, scale, drawn, to);
    }
    if (imaging->rule.imagenet) standardise(imaging, inputs);
}

void weir_imaging_prepare(weir_imaging *imaging, const weir_scaling *scaling,
                          const weir_binding *binding, const float *x, const uint64_t *key,
                          float *inputs) {
    if (weir_imaging_rule_is_empty(imaging->rule)) {
        weir_prepare_inputs(scaling, binding, x, inputs);
    } else if (imaging->standardised) {
        weir_prepare_inputs(scaling, binding, x, imaging->standardised);
        apply(imaging, imaging->standardised, 1, key, inputs);
    } else {
        apply(imaging, x, binding->scale, key, inputs);
    }
}
