/* Masks and other annotations are image files too, but are neither samples nor classes. Yet "mask"
 * and "no mask" are classes, so a name counts only together with what lies beside it. */
#include <stdlib.h>

#include "base/dictionary.h"
#include "ingest/image/album.h"
#include "ingest/image/folder.h"

#define IMAGE_WORDS " image images img imgs input inputs frame frames rgb "
#define SET_WORDS " train training val valid validation test testing "
#define FILLER_WORDS " jpeg jpg png tif tiff dir data set all raw original left bit tr ts "
#define MASK_WORDS                                                                                 \
    " mask masks label labels annotation annotations ann anno annot annots gt gts truth "          \
    "groundtruth seg segs segmentation segmentations segmaps semantic instance instances "         \
    "trimap trimaps matte mattes target targets depth depths manual "

static bool is_for_images(weir_folder folder) {
    return weir_folder_has_word(folder, IMAGE_WORDS) &&
           weir_folder_has_only(folder, IMAGE_WORDS SET_WORDS FILLER_WORDS);
}

static bool is_in_folder_of(const weir_image_file *file, const weir_image_file *other) {
    size_t length = basename(file->key) - file->key;
    return basename(other->key) == other->key + length &&
           memcmp(file->key, other->key, length) == 0;
}

/* Enters the path of every folder that has a folder of images in it. */
static weir_status find_parents(weir_image_files files, weir_dictionary *parents, weir_error *err) {
    for (const weir_image_file *file = files.first; file < files.end; file++) {
        if (file > files.first && is_in_folder_of(file, file - 1)) continue;
        for (weir_folder at = weir_folder_first(file->key); at.length; at = weir_folder_next(at))
            if (is_for_images(at))
                WEIR_TRY(weir_dictionary_add(parents, file->key, at.name - file->key, NULL, err));
    }
    return WEIR_OK;
}

/* Enters those of the `parents` that have images in a third kind of folder. Such a list, as of
 * button, image and label, is more likely one of classes. */
static weir_status find_mixed(weir_image_files files, const weir_dictionary *parents,
                              weir_dictionary *mixed, weir_error *err) {
    for (const weir_image_file *file = files.first; parents->count && file < files.end; file++)
        for (weir_folder at = weir_folder_first(file->key); at.length; at = weir_folder_next(at))
            if (weir_dictionary_find(parents, file->key, at.name - file->key) >= 0 &&
                !weir_folder_has_word(at, IMAGE_WORDS MASK_WORDS SET_WORDS) &&
                weir_picture_is_meant(&(weir_picture){0}, file->key))
                WEIR_TRY(weir_dictionary_add(mixed, file->key, at.name - file->key, NULL, err));
    return WEIR_OK;
}

static bool is_in_mask_folder(const weir_image_file *file, const weir_dictionary *parents,
                              const weir_dictionary *mixed) {
    for (weir_folder at = weir_folder_first(file->key); at.length; at = weir_folder_next(at))
        if (weir_dictionary_find(parents, file->key, at.name - file->key) >= 0 &&
            weir_dictionary_find(mixed, file->key, at.name - file->key) < 0 &&
            weir_folder_has_word(at, MASK_WORDS))
            return true;
    return false;
}

static int by_start(const void *start, const void *file) {
    return strncmp(start, ((const weir_image_file *)file)->key, strlen(start));
}

static bool has_key_starting(weir_image_files files, const char *start) {
    return bsearch(start, files.first, files.end - files.first, sizeof *files.first, by_start);
}

/* As 7_mask.png is beside 7.jpg. A JPEG is more likely a photo of someone who wears one. */
static bool is_beside_its_image(const weir_image_file *file, weir_image_files files) {
    static const char *const marks[] = {"_mask", "-mask", "_gt", "_seg", "_segmentation"};
    const char *name = basename(file->key);
    for (int i = 0; i < WEIR_COUNT(marks); i++) {
        const char *mark = strcasestr(name, marks[i]);
        if (mark && strchr("._", mark[strlen(marks[i])]) && !strcasestr(mark, ".jp") &&
            has_key_starting(files, weir_path_of("%.*s.", (int)(mark - file->key), file->key).text))
            return true;
    }
    return false;
}

static weir_status mark_masks(weir_image_files files, weir_error *err) {
    weir_dictionary parents = {0}, mixed = {0};
    weir_status status = find_parents(files, &parents, err);
    if (status == WEIR_OK) status = find_mixed(files, &parents, &mixed, err);
    for (weir_image_file *file = files.first; status == WEIR_OK && file < files.end; file++)
        file->is_passed_over =
            is_in_mask_folder(file, &parents, &mixed) || is_beside_its_image(file, files);
    weir_dictionary_free(&parents);
    weir_dictionary_free(&mixed);
    return status;
}

weir_status weir_album_drop_masks(weir_album *album, weir_error *err) {
    for (weir_image_files files = {0}; weir_album_next_source(album, &files);)
        WEIR_TRY(mark_masks(files, err));
    int kept = 0;
    for (int i = 0; i < album->count; i++) {
        weir_image_file *file = &album->files[i];
        if (!file->is_passed_over) {
            album->files[kept++] = *file;
            continue;
        }
        if (album->masks++ == 0) album->first_mask = weir_path_of("%s", file->name);
        free(file->path);
    }
    album->count = kept;
    return WEIR_OK;
}

/* Whether most of `masks` have a file of the same name, but for its extension, in `other`. */
static bool are_paired(weir_image_files masks, weir_folder folder, weir_image_files other,
                       weir_folder other_folder) {
    int start = (int)(other_folder.name - other.first->key) + other_folder.length, paired = 0;
    for (const weir_image_file *file = masks.first; file < masks.end; file++) {
        const char *rest = file->key + (folder.name - masks.first->key) + folder.length;
        const char *dot = strrchr(rest, '.');
        int length = dot ? (int)(dot - rest) + 1 : (int)strlen(rest);
        paired += has_key_starting(
            other, weir_path_of("%.*s%.*s", start, other.first->key, length, rest).text);
    }
    return 2L * paired > masks.end - masks.first;
}

bool weir_folders_may_be_masks(weir_image_files one, weir_folder folder, weir_image_files other,
                               weir_folder other_folder) {
    if (is_for_images(other_folder) && weir_folder_has_word(other_folder, " images img imgs "))
        return true;
    return weir_folder_has_word(folder, MASK_WORDS) &&
           !weir_folder_has_word(other_folder, MASK_WORDS " no non not without nomask unmasked ") &&
           are_paired(one, folder, other, other_folder);
}
