#include "ingest/image/finder.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "ingest/spelling.h"
#include "ingest/table/form.h"

/* A path without its extension, which follows it in memory. */
typedef struct weir_stem {
    const char *text;
    size_t length;
    const weir_image_file *file;
} stem;

static stem stem_of(const char *path) {
    const char *dot = strrchr(basename(path), '.');
    return (stem){path, dot ? (size_t)(dot - path) : strlen(path)};
}

/* A slash sorts first, so the paths that end with a name come straight after that name. */
static int rank_of(char letter) { return letter == '/' ? 0 : (unsigned char)letter; }

static int from_the_end(const void *a, const void *b) {
    const stem *left = a, *right = b;
    for (size_t i = 1; i <= WEIR_MIN(left->length, right->length); i++) {
        int order = rank_of(left->text[left->length - i]) - rank_of(right->text[right->length - i]);
        if (order) return order;
    }
    return (left->length > right->length) - (left->length < right->length);
}

weir_status weir_finder_open(weir_finder *finder, const weir_album *album, weir_error *err) {
    *finder = (weir_finder){album};
    WEIR_TRY(weir_budget_take(album->budget, 2 * sizeof(stem) * album->count, "matching the labels",
                              err));
    finder->stems = calloc(album->count, sizeof *finder->stems);
    finder->folders = calloc(album->source_count, sizeof *finder->folders);
    if (!finder->stems || !finder->folders) return weir_fail_memory(err);
    for (int i = 0; i < album->count; i++) {
        finder->stems[i] = stem_of(album->files[i].key);
        finder->stems[i].file = &album->files[i];
    }
    qsort(finder->stems, album->count, sizeof *finder->stems, from_the_end);
    for (int i = 0; i < album->source_count; i++) {
        const char *root = album->roots ? album->roots[i] : NULL;
        char *folder = finder->folders[i] =
            root ? strdup(root) : realpath(album->sources[i].path, NULL);
        if (!folder) return weir_fail_errno(err, "cannot open %s", album->sources[i].name);
        if (!root && !album->sources[i].is_folder) *strrchr(folder, '/') = '\0';
    }
    return WEIR_OK;
}

static const stem *first_not_before(const weir_finder *finder, const stem *wanted) {
    int low = 0, high = finder->album->count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (from_the_end(&finder->stems[middle], wanted) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return &finder->stems[low];
}

static bool ends_with(stem path, stem ending) {
    if (path.length < ending.length) return false;
    size_t before = path.length - ending.length;
    return memcmp(path.text + before, ending.text, ending.length) == 0 &&
           (before == 0 || path.text[before - 1] == '/');
}

/* `folders` is the part of the name that was cut off in front of the file's whole path. */
static weir_likeness likeness_below(const weir_finder *finder, const stem *found, stem folders) {
    if (folders.length == 0) return WEIR_LIKENESS_WHOLE;
    const char *source = basename(finder->folders[found->file->source]);
    folders.length--;
    return ends_with(folders, (stem){source, strlen(source)}) ? WEIR_LIKENESS_SOURCE
                                                              : WEIR_LIKENESS_ELSEWHERE;
}

/* `name` is followed by its extension, if it has one. */
static void match_ending(const weir_finder *finder, stem name, size_t cut, weir_match *best) {
    const stem wanted = {name.text + cut, name.length - cut},
               *end = finder->stems + finder->album->count;
    const char *extension = name.text + name.length;
    for (const stem *at = first_not_before(finder, &wanted); at < end && ends_with(*at, wanted);
         at++) {
        bool is_longer = at->length > wanted.length;
        if (is_longer && (cut > 0 || best->likeness > WEIR_LIKENESS_ENDING || best->rival)) return;
        if (*extension && strcasecmp(extension, at->text + at->length) != 0) continue;
        weir_likeness likeness =
            is_longer ? WEIR_LIKENESS_ENDING : likeness_below(finder, at, (stem){name.text, cut});
        if (likeness == best->likeness) best->rival = at->file;
        if (likeness > best->likeness) *best = (weir_match){likeness, at->file, NULL, *extension};
    }
}

static weir_match match_stem(const weir_finder *finder, stem name) {
    weir_match best = {0};
    for (size_t cut = 0; cut < name.length && !best.file; cut++)
        if (cut == 0 || name.text[cut - 1] == '/') match_ending(finder, name, cut, &best);
    return best;
}

/* A column of numbered files may have been saved as floats: 17.0 or 1.7e+01. */
static weir_match match_number(const weir_finder *finder, weir_cell name) {
    const weir_value value = weir_value_of(name, (weir_notation){0}, NULL);
    if (!weir_form_in(value.form, WEIR_NUMBERS & ~WEIR_UNSURE_NUMBERS) ||
        value.number != trunc(value.number))
        return (weir_match){0};
    weir_path digits = weir_path_of("%.0f", value.number);
    return match_stem(finder, (stem){digits.text, strlen(digits.text)});
}

weir_match weir_finder_find(const weir_finder *finder, weir_cell name) {
    weir_path path;
    while (!name.type && name.length > 2 && name.text[0] == '.' && strchr("/\\", name.text[1]))
        name = (weir_cell){name.text + 2, name.length - 2, name.escaped};
    size_t length =
        weir_spelling_normalise(path.text, weir_cell_copy(name, path.text, sizeof path.text));
    path.text[length] = '\0';
    for (char *at = path.text; (at = strchr(at, '\\'));) *at = '/';
    stem cut = stem_of(path.text);
    weir_match match = match_stem(finder, cut);
    if (!match.file && cut.length < length) match = match_stem(finder, (stem){path.text, length});
    return match.file ? match : match_number(finder, name);
}

void weir_finder_close(weir_finder *finder) {
    for (int i = 0; finder->folders && i < finder->album->source_count; i++)
        free(finder->folders[i]);
    free(finder->folders);
    free(finder->stems);
}
