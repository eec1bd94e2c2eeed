/* What an album's reader is told: the files that gave no row, and why. */
#include <inttypes.h>

#include "base/context.h"
#include "ingest/image/album.h"
#include "ingest/sink.h"

/* Beyond them the manifest has a count, so that its size does not go with the files. */
enum { MOST_RECORDED = 1000 };

weir_status weir_album_check(const weir_album *album, bool skip_bad, weir_error *err) {
    const weir_image_file *first = NULL;
    int bad = 0, sound = 0;
    for (int i = album->count - 1; i >= 0; i--) {
        if (album->files[i].fault) first = &album->files[i];
        bad += album->files[i].fault != NULL;
        sound += weir_image_file_gives_row(&album->files[i]);
    }
    if (!first) return WEIR_OK;
    bool skips = skip_bad && sound > 0;
    for (const weir_image_file *file = first; file < album->files + album->count; file++)
        if (file->fault && (skips || bad > 1))
            weir_notice(album->context, "%s%s: %s", skips ? "left out " : "",
                        weir_album_path(album, file).text, file->fault);
    if (skips) return WEIR_OK;
    const char *way_out = sound > 0 ? "; --skip-bad leaves such files out" : "";
    if (bad == 1)
        return weir_fail(err, WEIR_ERR_INPUT, "%s: %s%s", weir_album_path(album, first).text,
                         first->fault, way_out);
    return weir_fail(err, WEIR_ERR_INPUT, "%d of %d images cannot be used, such as %s (%s)%s", bad,
                     bad + sound, weir_album_path(album, first).text, first->fault, way_out);
}

typedef struct passed_over {
    int64_t count;
    const char *noun, *reason, *example;
} passed_over;

enum { KINDS_PASSED_OVER = 4 };

static passed_over passed_over_of(const weir_album *album, int kind) {
    const passed_over kinds[KINDS_PASSED_OVER] = {
        {album->others, "file", "not an image"},
        {album->hidden, "item", "hidden"},
        {album->loops, "link", "leads back to a folder above it"},
        {album->masks, "file", "a mask or another annotation", album->first_mask.text},
    };
    return kinds[kind];
}

static weir_phrase count_text(passed_over some) {
    return weir_phrase_of("%" PRId64 " %s%s", some.count, some.noun, weir_plural(some.count));
}

void weir_album_give_notices(const weir_album *album) {
    for (int kind = 0; kind < KINDS_PASSED_OVER; kind++) {
        passed_over some = passed_over_of(album, kind);
        if (some.count > 0)
            weir_notice(album->context, "passed over %s: %s%s%s", count_text(some).text,
                        some.reason, some.example ? ", such as " : "",
                        some.example ? some.example : "");
    }
    if (album->misspelt > 0)
        weir_notice(album->context,
                    "some names are not UTF-8, and their bytes are shown as \\xNN; %s",
                    album->roots ? "--encoding says what an archive's are in, such as cp932"
                                 : "convmv converts such names");
}

json_t *weir_album_left_out(const weir_album *album) {
    json_t *list = json_array();
    int bad = 0, unlabelled = 0;
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++) {
        unlabelled += file->is_passed_over;
        if (file->fault && ++bad <= MOST_RECORDED)
            weir_left_out_add(&list, file->name, file->fault);
    }
    if (bad > MOST_RECORDED)
        weir_left_out_add(&list, count_text((passed_over){bad - MOST_RECORDED, "more image"}).text,
                          "could not be used");
    if (unlabelled > 0)
        weir_left_out_add(&list, count_text((passed_over){unlabelled, "image"}).text, "no label");
    for (int kind = 0; kind < KINDS_PASSED_OVER; kind++) {
        passed_over some = passed_over_of(album, kind);
        if (some.count > 0) weir_left_out_add(&list, count_text(some).text, some.reason);
    }
    return list;
}
