/* The images in a zip or a tar, as if it were unpacked. They are read where they lie, in any order
 * and by any thread. A compressed tar can only be read from its start, so its images are copied to
 * one nameless file as it is listed. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/context.h"
#include "base/fork.h"
#include "base/grow.h"
#include "ingest/archive.h"
#include "ingest/bundle.h"
#include "ingest/image/album.h"

enum {
    PIECE_BYTES = 32 << 10,
    MOST_HELD_BYTES = 4 << 20, /* A larger image is handed to its decoder on disk. */
    READER_BYTES = 512 << 10,  /* libarchive's buffers, for one entry of a zip. */
    ENTRY_BYTES = 352,         /* Here, twice while the list grows, and in libarchive for a zip. */
    MOST_LINKS = 40,           /* In a chain, as on Linux. */
};

typedef struct listed_file {
    char *path;
    const char *link; /* NULL, or the path of another file. It lies in the allocation of `path`. */
    int64_t number, offset, size_bytes;
    weir_place place; /* WEIR_PLACE_NOWHERE unless it is an image, and no link. */
} listed_file;

typedef struct lister {
    weir_album *album;
    int source;
    weir_bundle bundle;
    listed_file *listed;
    size_t count;
    double reported_seconds;
} lister;

static weir_status report(lister *self, weir_error *err) {
    if (!weir_progress_due(&self->reported_seconds)) return WEIR_OK;
    const weir_progress progress = {"survey", "rows", self->album->count + (int64_t)self->count};
    return weir_progress_report(self->album->context, progress, err);
}

static weir_status refuse_copy(const weir_input *source, weir_error *err) {
    return weir_fail_errno(err, "cannot keep a copy of the images of %s in %s", source->name,
                           weir_input_scratch_folder(source));
}

static weir_status copy_to_spool(lister *self, listed_file *image, weir_error *err) {
    weir_album *album = self->album;
    const weir_input *source = &album->sources[self->source];
    if (!album->spool) WEIR_TRY(weir_input_open_scratch(source, &album->spool, err));
    image->place = WEIR_PLACE_SPOOL;
    image->offset = ftello(album->spool);
    char piece[PIECE_BYTES];
    for (ssize_t got = 1; got > 0;) {
        WEIR_TRY(weir_bundle_read(&self->bundle, piece, sizeof piece, &got, err));
        if (fwrite(piece, 1, got, album->spool) != (size_t)got) return refuse_copy(source, err);
        WEIR_TRY(report(self, err));
    }
    return WEIR_OK;
}

static weir_status locate(lister *self, listed_file *file, weir_error *err) {
    bool is_image = false;
    WEIR_TRY(weir_bundle_is_at_image(&self->bundle, &is_image, err));
    if (!is_image) return WEIR_OK;
    if (file->offset < 0) return copy_to_spool(self, file, err);
    file->place = self->bundle.packed.packing == WEIR_PACKING_ZIP ? WEIR_PLACE_ZIP : WEIR_PLACE_TAR;
    return WEIR_OK;
}

/* From the archive's top. An absolute one leads out of the archive, and so to nothing. */
static weir_path target_of(const weir_packed_entry *entry) {
    if (!entry->link) return weir_path_of("%s", "");
    if (entry->kind == WEIR_ENTRY_HARD_LINK) return weir_path_plain(entry->link);
    if (*entry->link == '/') return weir_path_of("/");
    return weir_path_plain(weir_path_of("%s/../%s", entry->path, entry->link).text);
}

/* Hidden entries and those outside FILE:PATH are entered too, since links may lead to them. */
static weir_status enter(lister *self, weir_error *err) {
    const weir_packed_entry *entry = &self->bundle.entry;
    weir_album *album = self->album;
    weir_path target = target_of(entry);
    size_t path_bytes = strlen(entry->path) + 1, link_bytes = strlen(target.text) + 1;
    album->wanted_bytes += ENTRY_BYTES + path_bytes + link_bytes;
    if (!weir_budget_admits(album->budget, album->wanted_bytes))
        return weir_album_add(
            album, (weir_image_file){self->bundle.entry_path.text, .source = self->source}, err);
    if (!weir_grow(&self->listed, (int)self->count, sizeof *self->listed))
        return weir_fail_memory(err);
    char *path = malloc(path_bytes + link_bytes);
    if (!path) return weir_fail_memory(err);
    memcpy(path, entry->path, path_bytes);
    memcpy(path + path_bytes, target.text, link_bytes);
    listed_file *added = &self->listed[self->count++];
    *added = (listed_file){path,
                           entry->link ? path + path_bytes : NULL,
                           self->bundle.entries,
                           entry->offset,
                           entry->size_bytes,
                           WEIR_PLACE_NOWHERE};
    return entry->kind == WEIR_ENTRY_FILE ? locate(self, added, err) : WEIR_OK;
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const listed_file *)a)->path, ((const listed_file *)b)->path);
}

static int by_path_and_number(const void *a, const void *b) {
    int order = by_path(a, b);
    return order                                                                 ? order
           : ((const listed_file *)a)->number < ((const listed_file *)b)->number ? -1
                                                                                 : 1;
}

static int by_start(const void *start, const void *at) {
    return strncmp(start, ((const listed_file *)at)->path, strlen(start));
}

/* Of two entries with one path, unpacking leaves the later, unless that is a link to the first. */
static void sort_entries(lister *self) {
    if (self->count == 0) return;
    qsort(self->listed, self->count, sizeof *self->listed, by_path_and_number);
    size_t kept = 0;
    for (size_t i = 0; i < self->count; i++) {
        listed_file next = self->listed[i];
        bool repeats = kept > 0 && by_path(&self->listed[kept - 1], &next) == 0;
        if (repeats && next.link && strcmp(next.link, next.path) == 0) {
            free(next.path);
            continue;
        }
        if (repeats) free(self->listed[--kept].path);
        self->listed[kept++] = next;
    }
    self->count = kept;
}

static bool is_wanted(const lister *self, const listed_file *at) {
    return weir_bundle_covers(&self->bundle, at->path) &&
           weir_path_hidden_length(at->path + strlen(self->bundle.inside.text)) == 0;
}

/* The folder that the source stands for: the one named, or the only one at the top, or none. */
static weir_path root_of(const lister *self) {
    const char *inside = self->bundle.inside.text;
    weir_folder top = {""};
    for (const listed_file *at = self->listed; at < self->listed + self->count; at++) {
        if (!is_wanted(self, at)) continue;
        if (strcmp(at->path, inside) == 0)
            return weir_path_of("%.*s", (int)(basename(inside) - inside), inside);
        if (*inside) return weir_path_of("%s/", inside);
        weir_folder first = weir_folder_first(at->path);
        if (first.length == 0 || (top.length > 0 && !weir_folder_equals(top, first)))
            return weir_path_of("%s", "");
        top = first;
    }
    return weir_path_of("%.*s", top.length ? top.length + 1 : 0, top.name);
}

static weir_status add_link(lister *self, const listed_file *link, weir_image_file file,
                            weir_error *err) {
    const listed_file *at = link;
    for (int followed = 0; at && at->link && followed < MOST_LINKS; followed++) {
        weir_path folder = weir_path_of("%s/", at->link);
        if (!*at->link || by_start(folder.text, link) == 0) {
            self->album->loops++;
            return WEIR_OK;
        }
        if (bsearch(folder.text, self->listed, self->count, sizeof *at, by_start))
            return weir_fail(err, WEIR_ERR_INPUT,
                             "%s holds a link to a folder, %s; unpack it, or pack it with `tar -h`",
                             self->bundle.file.text, link->path);
        at = bsearch(&(listed_file){(char *)at->link}, self->listed, self->count, sizeof *at,
                     by_path);
    }
    file.place = at ? at->place : WEIR_PLACE_NOWHERE;
    file.offset = at ? at->offset : 0;
    file.size_bytes = at ? at->size_bytes : 0;
    return weir_album_add(self->album, file, err);
}

static weir_status name_source(lister *self, weir_path root, weir_error *err) {
    weir_album *album = self->album;
    if (!album->roots) album->roots = calloc(album->source_count, sizeof *album->roots);
    if (!album->roots) return weir_fail_memory(err);
    weir_path_trim(&root);
    const char *file = basename(self->bundle.file.text);
    album->roots[self->source] = *root.text ? strdup(root.text) : strndup(file, strcspn(file, "."));
    return album->roots[self->source] ? WEIR_OK : weir_fail_memory(err);
}

static weir_status add_entries(lister *self, weir_error *err) {
    weir_album *album = self->album;
    weir_path root = root_of(self);
    WEIR_TRY(name_source(self, root, err));
    for (const listed_file *at = self->listed; at < self->listed + self->count; at++) {
        if (!weir_bundle_covers(&self->bundle, at->path)) continue;
        if (!is_wanted(self, at)) { /* A hidden folder counts once. */
            size_t length = weir_path_hidden_length(at->path);
            album->hidden += at == self->listed || strncmp(at[-1].path, at->path, length + 1) != 0;
            continue;
        }
        weir_image_file file = {at->path + strlen(root.text), .size_bytes = at->size_bytes,
                                .offset = at->offset, .source = self->source, .place = at->place};
        if (at->link)
            WEIR_TRY(add_link(self, at, file, err));
        else if (at->place != WEIR_PLACE_NOWHERE)
            WEIR_TRY(weir_album_add(album, file, err));
        else
            album->others++;
    }
    return WEIR_OK;
}

static weir_status list(lister *self, weir_error *err) {
    weir_album *album = self->album;
    const weir_input *source = &album->sources[self->source];
    self->bundle.packed.encoding = source->names_encoding;
    WEIR_TRY(weir_bundle_open(&self->bundle, source->path, err));
    for (;;) {
        WEIR_TRY(weir_bundle_next(&self->bundle, err));
        if (self->bundle.entry.kind == WEIR_ENTRY_END) break;
        WEIR_TRY(enter(self, err));
        WEIR_TRY(report(self, err));
    }
    if (album->spool && fflush(album->spool) != 0) return refuse_copy(source, err);
    sort_entries(self);
    for (const listed_file *at = self->listed; at < self->listed + self->count; at++) {
        size_t held_bytes = READER_BYTES + WEIR_MIN(at->size_bytes, MOST_HELD_BYTES);
        if (at->place != WEIR_PLACE_NOWHERE)
            album->opening_bytes = WEIR_MAX(album->opening_bytes, held_bytes);
    }
    return add_entries(self, err);
}

/* The album enters what it keeps, once all of its sources are listed. */
static weir_status check_budget(weir_album *album, weir_error *err) {
    WEIR_TRY(weir_budget_take(album->budget, album->wanted_bytes, "reading the archive", err));
    album->budget->planned_bytes -= album->wanted_bytes;
    return WEIR_OK;
}

weir_status weir_album_list_entries(weir_album *album, int source, weir_error *err) {
    lister self = {album, source, .reported_seconds = weir_host_seconds()};
    size_t window_bytes = album->sources[source].bundle.window_bytes;
    if (!album->roots) album->wanted_bytes += WEIR_BUNDLE_BYTES;
    album->wanted_bytes += window_bytes;
    weir_status status = check_budget(album, err);
    if (status == WEIR_OK) status = list(&self, err);
    if (status == WEIR_OK) status = check_budget(album, err);
    album->wanted_bytes -= window_bytes;
    weir_bundle_close(&self.bundle);
    for (size_t i = 0; i < self.count; i++) free(self.listed[i].path);
    free(self.listed);
    return status;
}

/* ---- One image, in a file of its own, which is what the decoders read ------------------------ */

static weir_status copy_range(int from, const weir_image_file *file, int to,
                              const weir_input *source, weir_error *err) {
    for (off_t at = file->offset, end = at + file->size_bytes; at < end;) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendfile(to, from, &at, end - at));
        if (sent < 0)
            return weir_fail_errno(err, "cannot copy %s out of %s", file->name, source->name);
        if (sent == 0)
            return weir_fail(err, WEIR_ERR_IO, "%s changed while it was read", source->name);
    }
    return WEIR_OK;
}

static weir_status copy_from_tar(const weir_input *source, const weir_image_file *file, int to,
                                 weir_error *err) {
    weir_path tar;
    weir_archive_split(source->path, &tar);
    int from = open(tar.text, O_RDONLY | O_CLOEXEC);
    if (from < 0) return weir_fail_errno(err, "cannot open %s", tar.text);
    weir_status status = copy_range(from, file, to, source, err);
    close(from);
    return status;
}

/* Each entry of a zip has its own checksum, so damage is the fault of one file. */
static weir_status copy_from_zip(const weir_input *source, const weir_image_file *file, int to,
                                 weir_error *err) {
    weir_bundle zip = {0};
    char piece[PIECE_BYTES];
    weir_status status =
        weir_bundle_open_at(&zip, source->path, file->offset, file->size_bytes, err);
    for (ssize_t got = 1, at = 0; status == WEIR_OK && got > 0; at += got) {
        status = weir_bundle_read(&zip, piece, sizeof piece, &got, err);
        if (status == WEIR_OK)
            status = weir_file_write_at(to, "a copy of an image", piece, got, at, err);
    }
    weir_bundle_close(&zip);
    return status;
}

static weir_status open_copy(const weir_input *source, int64_t size_bytes, FILE **copy,
                             weir_error *err) {
    int fd = size_bytes <= MOST_HELD_BYTES ? memfd_create("weir-image", MFD_CLOEXEC) : -1;
    if (fd < 0) return weir_input_open_scratch(source, copy, err);
    *copy = weir_stream_adopt(fd, "r");
    if (!*copy) close(fd);
    return *copy ? WEIR_OK : weir_fail_memory(err);
}

static weir_status open_entry(const weir_album *album, const weir_image_file *file,
                              weir_picture *picture, weir_error *err) {
    const weir_input *source = &album->sources[file->source];
    if (file->place == WEIR_PLACE_NOWHERE)
        return weir_fail(err, WEIR_ERR_INPUT, "it is a link to no image in the archive");
    FILE *copy = NULL;
    WEIR_TRY(open_copy(source, file->size_bytes, &copy, err));
    int to = fileno(copy);
    weir_status status = file->place == WEIR_PLACE_ZIP ? copy_from_zip(source, file, to, err)
                         : file->place == WEIR_PLACE_TAR
                             ? copy_from_tar(source, file, to, err)
                             : copy_range(fileno(album->spool), file, to, source, err);
    lseek(to, 0, SEEK_SET);
    if (status == WEIR_OK)
        *picture = (weir_picture){.file = copy, .file_bytes = file->size_bytes};
    else
        weir_stream_close(copy);
    return status;
}

weir_status weir_album_open(const weir_album *album, weir_image_file *file, weir_picture *picture,
                            weir_error *err) {
    weir_error cause;
    *picture = (weir_picture){0};
    weir_status status = WEIR_OK;
    if (file->place == WEIR_PLACE_FOLDER) {
        status = weir_picture_open(picture, weir_album_path(album, file).text, &cause);
    } else {
        status = open_entry(album, file, picture, &cause);
        errno = 0; /* weir_picture_close asks it what the decoder met. */
        if (status != WEIR_OK && status != WEIR_ERR_INPUT)
            return weir_fail(err, status, "%s", cause.message);
    }
    return status == WEIR_OK ? WEIR_OK : weir_image_file_blame(file, err, "%s", cause.message);
}
