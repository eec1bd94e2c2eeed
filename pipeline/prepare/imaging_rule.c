#include "pipeline/prepare/imaging_rule.h"

#include <stdlib.h>
#include <xxhash.h>

#include "pipeline/prepare/scaling.h"

const weir_pixel_figures weir_imagenet_figures = {{0.485F, 0.456F, 0.406F},
                                                  {0.229F, 0.224F, 0.225F}};

/* Format 1 knows only ImageNet's, by that name. */
json_t *weir_pixel_figures_to_json(weir_pixel_figures figures) {
    bool are_imagenets = true;
    for (int i = 0; i < 3; i++)
        are_imagenets &= figures.mean[i] == weir_imagenet_figures.mean[i] &&
                         figures.std[i] == weir_imagenet_figures.std[i];
    if (are_imagenets) return json_pack("{sb}", "imagenet", true);
    return json_pack("{so so}", "mean", weir_floats_to_json(figures.mean, 3), "std",
                     weir_floats_to_json(figures.std, 3));
}

weir_pixel_figures weir_pixel_figures_from_json(const json_t *notes) {
    if (json_is_true(json_object_get(notes, "imagenet"))) return weir_imagenet_figures;
    weir_pixel_figures figures;
    for (size_t i = 0; i < 3; i++) {
        figures.mean[i] =
            (float)json_number_value(json_array_get(json_object_get(notes, "mean"), i));
        figures.std[i] = (float)json_number_value(json_array_get(json_object_get(notes, "std"), i));
    }
    return figures;
}

/* Grey takes the means of the colours' figures. An alpha becomes 0 where it is opaque. */
weir_channel_figures weir_pixel_figures_for(weir_pixel_figures figures, int channels) {
    const float *mean = figures.mean, *std = figures.std;
    const float grey_mean = (mean[0] + mean[1] + mean[2]) / 3,
                grey_std = (std[0] + std[1] + std[2]) / 3;
    if (channels <= 2) return (weir_channel_figures){{grey_mean, 1}, {grey_std, grey_std}};
    return (weir_channel_figures){{mean[0], mean[1], mean[2], 1},
                                  {std[0], std[1], std[2], grey_std}};
}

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

/* The steps of --augment that take a real number, which is above 0. */
static const struct amount {
    const char *name;
    size_t at;
    double most;
} amounts[] = {{"resizedcrop", offsetof(weir_imaging_rule, least_area), 1},
               {"zoomout", offsetof(weir_imaging_rule, zooming), 3},
               {"rotate", offsetof(weir_imaging_rule, degrees), 180},
               {"jitter", offsetof(weir_imaging_rule, jitter), 1},
               {"hue", offsetof(weir_imaging_rule, hue), 0.5},
               {"erase", offsetof(weir_imaging_rule, erasing), 1}};

static float *amount_in(weir_imaging_rule *rule, const struct amount *amount) {
    return (float *)((char *)rule + amount->at);
}

static bool parse_step(weir_imaging_rule *rule, const char *text) {
    if (strcmp(text, "flip") == 0) return rule->flip = true;
    if (strcmp(text, "vflip") == 0) return rule->vflip = true;
    if (take_word(&text, "crop:")) return (rule->crop = take_pixels(&text)) > 0 && !*text;
    for (const struct amount *at = amounts; at < amounts + WEIR_COUNT(amounts); at++) {
        double value = 0;
        if (!take_word(&text, at->name)) continue;
        if (*text != ':' || !weir_number_parse(text + 1, &value) || value > at->most) return false;
        return (*amount_in(rule, at) = (float)value) >= 1e-6F;
    }
    return false;
}

static weir_status parse_augment(weir_imaging_rule *rule, const char *text, weir_error *err) {
    if (strcmp(text, "none") == 0) return WEIR_OK;
    for (const char *step = text;; step++) {
        const size_t length = strcspn(step, ",");
        const weir_phrase own = weir_phrase_of("%.*s", (int)length, step);
        if (strlen(own.text) != length || !parse_step(rule, own.text))
            return weir_fail(err, WEIR_ERR_USAGE,
                             "--augment takes flip, vflip, crop:PIXELS, resizedcrop:LEAST_AREA up "
                             "to 1, zoomout:X up to 3, rotate:DEGREES up to 180, jitter:X up to 1, "
                             "hue:X up to 0.5 and "
                             "erase:CHANCE, as in flip,crop:4, not '%s'",
                             text);
        if (!*(step += length)) return WEIR_OK;
    }
}

weir_augment_text weir_imaging_augment_text(weir_imaging_rule rule) {
    weir_augment_text all = {""};
    char *end = all.text;
    if (rule.flip) end = stpcpy(end, "flip,");
    if (rule.vflip) end = stpcpy(end, "vflip,");
    if (rule.crop > 0) end += sprintf(end, "crop:%d,", rule.crop);
    for (const struct amount *at = amounts; at < amounts + WEIR_COUNT(amounts); at++)
        if (*amount_in(&rule, at) > 0)
            end += sprintf(end, "%s:%s,", at->name, weir_float_text(*amount_in(&rule, at)).text);
    if (end > all.text) end[-1] = '\0';
    return all;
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

uint64_t weir_imaging_key(weir_imaging_rule rule, uint64_t seed) {
    const weir_augment_text steps = weir_imaging_augment_text(rule);
    uint64_t key = XXH3_64bits_withSeed((int[]){rule.height, rule.width}, 2 * sizeof(int), seed);
    key = XXH3_64bits_withSeed(&rule.pixels, sizeof rule.pixels, key);
    key = XXH3_64bits_withSeed(steps.text, strlen(steps.text), key);
    for (int i = 0; rule.layers && i < rule.layers->count; i++) {
        const weir_change *own = &rule.layers->changes[i];
        const float facts[] = {own->kind,          own->by.least,    own->by.most,
                               own->across.least,  own->across.most, own->keeps_aspect,
                               own->takes_nearest, own->fill,        own->fill_value,
                               own->values.least,  own->values.most};
        key = XXH3_64bits_withSeed(facts, sizeof facts, key);
    }
    return key;
}

static void add_change(weir_augmentation *all, float amount, weir_change change) {
    if (amount > 0) all->changes[all->count++] = change;
}

weir_augmentation weir_imaging_changes(weir_imaging_rule rule, const weir_schema *stored) {
    const bool are_pixels = weir_white_of(stored) > 0 && !weir_model_standardises(stored);
    const float white = (float)(weir_white_of(stored) * stored->scale);
    const weir_bounds values =
        are_pixels ? (weir_bounds){0, white} : (weir_bounds){-INFINITY, INFINITY};
    const weir_bounds turns = {-rule.degrees / 360, rule.degrees / 360},
                      factors = {1 - rule.jitter, 1 + rule.jitter},
                      saturations = {factors.least / (1 + factors.least),
                                     factors.most / (1 + factors.most)};
    weir_augmentation all = {0};
    add_change(&all, rule.zooming,
               (weir_change){WEIR_CHANGE_ZOOM, {0, rule.zooming}, .keeps_aspect = true});
    add_change(&all, rule.degrees, (weir_change){WEIR_CHANGE_ROTATE, turns});
    add_change(&all, rule.jitter, (weir_change){WEIR_CHANGE_GAIN, factors, .values = values});
    add_change(&all, rule.jitter, (weir_change){WEIR_CHANGE_CONTRAST, factors, .values = values});
    if (are_pixels) {
        add_change(&all, rule.jitter,
                   (weir_change){WEIR_CHANGE_SATURATE, saturations, .values = values});
        add_change(&all, rule.hue, (weir_change){WEIR_CHANGE_HUE, {0, 2 * rule.hue}});
    }
    add_change(&all, rule.erasing,
               (weir_change){WEIR_CHANGE_ERASE,
                             {rule.erasing, rule.erasing},
                             {0.02F, 0.33F},
                             .fill = WEIR_FILL_CONSTANT,
                             .fill_value = are_pixels ? white / 2 : 0,
                             .values = values});
    for (int i = 0; rule.layers && i < rule.layers->count; i++)
        add_change(&all, 1, rule.layers->changes[i]);
    return all;
}
