/* Which channels the frame has, whether they are pixels or measurements, and which files suit it.
 * By default it has room for all that the files hold, and a file that it has no room for is bad. */
#include "ingest/image/image.h"

/* Grey or RGB, with or without alpha, as any format may hold. */
static bool is_ordinary(const weir_raster *raster) {
    return !raster->numeric && raster->bands == 0 && !(raster->has_no_data && raster->deep);
}

/* The commonest count of channels among the files that have bands; 0 if more files have another
 * count, and no bands. */
static int commonest_bands(const weir_album *album) {
    int banded[WEIR_MOST_CHANNELS + 1] = {0}, best = 0, others = 0;
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++) {
        int channels = weir_raster_channels(&file->header.raster);
        if (!weir_image_file_gives_row(file) || file->header.raster.bands == 0) continue;
        if (++banded[channels] > banded[best]) best = channels;
    }
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++)
        others += weir_image_file_gives_row(file) && file->header.raster.bands == 0 &&
                  weir_raster_channels(&file->header.raster) != best;
    return banded[best] >= others ? best : 0;
}

static int colours_of(const weir_album *album) {
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++) {
        const weir_raster *raster = &file->header.raster;
        if (weir_image_file_gives_row(file) &&
            (raster->colours == 3 || weir_raster_channels(raster) == 3))
            return 3;
    }
    return 1;
}

static bool has_alpha(const weir_album *album) {
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++)
        if (weir_image_file_gives_row(file) && file->header.raster.alpha) return true;
    return false;
}

/* Numbers cannot be made pixels, nor pixels numbers, so where there are both the majority decides.
 */
static int choose_measured_bits(const weir_frame *frame, const weir_album *album) {
    int ordinary = 0, numeric = 0, banded = 0, bits = 8;
    bool any_no_data = false;
    for (const weir_image_file *file = album->files; file < album->files + album->count; file++) {
        const weir_raster *raster = &file->header.raster;
        if (!weir_image_file_gives_row(file)) continue;
        bool loses_bands = raster->bands > 0 && !weir_raster_matches(raster, frame);
        if (is_ordinary(raster) || (loses_bands && !raster->numeric)) {
            ordinary++;
            continue;
        }
        numeric += raster->numeric;
        banded += raster->bands > 0 && !loses_bands;
        any_no_data |= raster->has_no_data && raster->deep;
        bits = WEIR_MAX(bits, weir_raster_bits(raster));
    }
    bool has_only_bands = banded > 0 && frame->channels != 3;
    bool is_measured =
        has_only_bands || (numeric > 0 ? numeric >= ordinary : any_no_data || banded > ordinary);
    return is_measured ? bits : 0;
}

void weir_frame_choose_channels(weir_frame *frame, const weir_album *album) {
    if (!frame->channels) frame->channels = commonest_bands(album);
    bool is_open = frame->channels == 0;
    if (is_open) frame->channels = colours_of(album);
    frame->measured_bits = choose_measured_bits(frame, album);
    if (frame->measured_bits) {
        frame->white = 0;
        return;
    }
    if (is_open) frame->channels += has_alpha(album);
    if (frame->channels == 2 || frame->channels == 4) frame->alpha = WEIR_ALPHA_KEPT;
}

static bool has_room(const weir_frame *frame, const weir_raster *raster, bool may_drop_bands) {
    int colours = weir_frame_colours(frame);
    if (weir_raster_matches(raster, frame)) return true;
    if (colours == 0 || raster->colours == 0) return false;
    return raster->bands == 0 ||
           (may_drop_bands && !frame->measured_bits && raster->colours >= colours);
}

static weir_status vet(const weir_frame *frame, weir_image_file *file, bool were_given,
                       weir_error *err) {
    const weir_raster *raster = &file->header.raster;
    int channels = weir_raster_channels(raster);
    if (!has_room(frame, raster, were_given)) {
        weir_phrase way_out = {""};
        if (!were_given && raster->bands > 0 && raster->colours > 0 && !frame->measured_bits)
            snprintf(way_out.text, sizeof way_out.text, "; --channels %d leaves the rest out",
                     raster->colours);
        return weir_image_file_blame(file, err, "it has %d channel%s, where %s %d%s", channels,
                                     weir_plural(channels),
                                     were_given ? "there must be" : "most of the images have",
                                     frame->channels, way_out.text);
    }
    if (raster->numeric && !frame->measured_bits)
        return weir_image_file_blame(
            file, err,
            "it holds signed, floating-point or 32-bit samples, which have no white and cannot be "
            "matched to pixels; save all the images in one way");
    if (frame->measured_bits && is_ordinary(raster) &&
        weir_raster_bits(raster) != frame->measured_bits)
        return weir_image_file_blame(
            file, err,
            "it holds pixels of %d bits, which cannot be matched to measurements of another type; "
            "save all the images in one way",
            weir_raster_bits(raster));
    return WEIR_OK;
}

weir_status weir_frame_vet(const weir_frame *frame, const weir_album *album, bool were_given,
                           weir_error *err) {
    for (weir_image_file *file = album->files; file < album->files + album->count; file++)
        if (weir_image_file_gives_row(file)) WEIR_TRY(vet(frame, file, were_given, err));
    return WEIR_OK;
}
