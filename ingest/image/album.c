#include "ingest/image/album.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/context.h"
#include "base/fork.h"
#include "base/grow.h"
#include "ingest/spelling.h"

enum {
    MOST_FILES = 1 << 30,
    FILE_BYTES = 2 * sizeof(weir_image_file) + 32, /* Sorting and growing copy it; malloc's own. */
    ESCAPE_BYTES = 4,
};

typedef struct level {
    DIR *folder;
    dev_t device;
    ino_t inode;
    size_t path_length;
} level;

typedef struct walk {
    weir_album *album;
    int source, depth;
    level levels[WEIR_MOST_DEPTH];
    weir_path path; /* Below the source. */
    double reported_seconds;
} walk;

/* Writes a byte that is not UTF-8 as \xE9, which keeps distinct names distinct. */
static size_t escape(char *into, const char *text) {
    size_t length = strlen(text), used = 0;
    for (size_t at = 0; at < length;) {
        size_t sound = weir_utf8_prefix(text + at, length - at);
        memcpy(into + used, text + at, sound);
        used += sound;
        at += sound;
        if (at < length) used += sprintf(into + used, "\\x%02X", (unsigned char)text[at++]);
    }
    into[used] = '\0';
    return used;
}

weir_path weir_album_path(const weir_album *album, const weir_image_file *file) {
    weir_path source = weir_path_of("%s", album->sources[file->source].path);
    if (!*file->path) return source;
    weir_path_trim(&source);
    return weir_path_of("%s/%s", source.text, file->path);
}

/* Appends `text` to the `*used` bytes of `texts`, unless they start with it. Returns its offset. */
static size_t share(const char *texts, size_t *used, size_t length) {
    if (strcmp(texts, texts + *used) == 0) return 0;
    *used += length + 1;
    return *used - length - 1;
}

weir_status weir_album_add(weir_album *album, weir_image_file file, weir_error *err) {
    bool is_whole = !*file.path; /* With several sources too, a name says which. */
    weir_path full = weir_album_path(album, &file);
    char texts[(1 + 2 * ESCAPE_BYTES) * sizeof(weir_path)];
    size_t used = stpcpy(texts, file.path) - texts + 1;
    const char *named = is_whole || album->source_count > 1 ? full.text : file.path;
    size_t name_length = escape(texts + used, named), name_at = share(texts, &used, name_length);
    size_t key_length = escape(texts + used, is_whole ? basename(full.text) : file.path);
    key_length = weir_spelling_normalise(texts + used, key_length);
    texts[used + key_length] = '\0';
    size_t key_at = share(texts, &used, key_length);

    album->wanted_bytes += FILE_BYTES + used;
    if (!weir_budget_admits(album->budget, album->wanted_bytes)) return WEIR_OK;
    if (album->count == MOST_FILES)
        return weir_fail(err, WEIR_ERR_INPUT, "there are over %d files; ingest them in parts",
                         MOST_FILES);
    if (!weir_grow(&album->files, album->count, sizeof file)) return weir_fail_memory(err);
    file.path = malloc(used);
    if (!file.path) return weir_fail_memory(err);
    memcpy(file.path, texts, used);
    file.name = file.path + name_at;
    file.key = file.path + key_at;
    album->files[album->count++] = file;
    album->misspelt += name_length != strlen(named);
    return WEIR_OK;
}

static weir_status add_file(walk *self, weir_error *err) {
    return weir_album_add(self->album, (weir_image_file){self->path.text, .source = self->source},
                          err);
}

static weir_path walked_path(walk *self) {
    return weir_album_path(self->album,
                           &(weir_image_file){self->path.text, .source = self->source});
}

static weir_status enter(walk *self, weir_error *err) {
    weir_path path = walked_path(self);
    struct stat facts;
    if (stat(path.text, &facts) != 0) return weir_fail_errno(err, "cannot open %s", path.text);
    for (const level *above = self->levels; above < self->levels + self->depth; above++) {
        if (above->device != facts.st_dev || above->inode != facts.st_ino) continue;
        self->album->loops++;
        return WEIR_OK;
    }
    if (self->depth == WEIR_MOST_DEPTH)
        return weir_fail(err, WEIR_ERR_INPUT, "folders are nested over %d deep at %s",
                         WEIR_MOST_DEPTH, path.text);
    DIR *folder = opendir(path.text);
    if (!folder) return weir_fail_errno(err, "cannot open %s", path.text);
    self->levels[self->depth++] =
        (level){folder, facts.st_dev, facts.st_ino, strlen(self->path.text)};
    return WEIR_OK;
}

/* Links are followed. A broken one counts as a file, which will then fail to open. */
static unsigned char type_of(DIR *folder, const struct dirent *entry) {
    struct stat facts;
    if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN) return entry->d_type;
    if (fstatat(dirfd(folder), entry->d_name, &facts, 0) != 0) return DT_REG;
    return (unsigned char)IFTODT(facts.st_mode);
}

static weir_status step(walk *self, weir_error *err) {
    const level *at = &self->levels[self->depth - 1];
    char *end = self->path.text + at->path_length;
    *end = '\0';
    errno = 0;
    const struct dirent *entry = readdir(at->folder);
    if (!entry && errno) return weir_fail_errno(err, "cannot list %s", walked_path(self).text);
    if (!entry) {
        closedir(self->levels[--self->depth].folder);
        return WEIR_OK;
    }
    if (weir_name_is_hidden(entry->d_name)) {
        bool is_own = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
                      strstr(entry->d_name, ".partial");
        self->album->hidden += !is_own;
        return WEIR_OK;
    }
    snprintf(end, sizeof self->path.text - at->path_length, "%s%s", at->path_length ? "/" : "",
             entry->d_name);
    switch (type_of(at->folder, entry)) {
    case DT_DIR: return enter(self, err);
    case DT_REG: return add_file(self, err);
    default: self->album->others++; return WEIR_OK;
    }
}

static weir_status list_source(walk *self, weir_error *err) {
    const weir_input *source = &self->album->sources[self->source];
    struct stat facts;
    self->path.text[0] = '\0';
    if (source->bundle.kind == WEIR_BUNDLE_IMAGES)
        return weir_album_list_entries(self->album, self->source, err);
    if (strcmp(source->path, "-") == 0 || stat(source->path, &facts) != 0 ||
        !(S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode)))
        return weir_fail(err, WEIR_ERR_INPUT, "%s is an image in a pipe; save it to a file",
                         source->name);
    if (S_ISREG(facts.st_mode)) return add_file(self, err);
    WEIR_TRY(enter(self, err));
    while (self->depth > 0) {
        WEIR_TRY(step(self, err));
        const weir_progress progress = {"survey", "rows", self->album->count};
        if (weir_progress_due(&self->reported_seconds))
            WEIR_TRY(weir_progress_report(self->album->context, progress, err));
    }
    return WEIR_OK;
}

int weir_image_file_order(const void *a, const void *b) {
    const weir_image_file *left = a, *right = b;
    if (left->source != right->source) return left->source - right->source;
    int order = strcmp(left->key, right->key);
    return order ? order : strcmp(left->path, right->path);
}

weir_status weir_album_list(weir_album *album, weir_error *err) {
    walk self = {album, .reported_seconds = weir_host_seconds()};
    weir_status status = WEIR_OK;
    for (; status == WEIR_OK && self.source < album->source_count; self.source++)
        status = list_source(&self, err);
    while (self.depth > 0) closedir(self.levels[--self.depth].folder);
    WEIR_TRY(status);
    WEIR_TRY(weir_budget_take(album->budget, album->wanted_bytes, "the list of files", err));
    if (album->count > 0)
        qsort(album->files, album->count, sizeof *album->files, weir_image_file_order);
    return album->sources->holds_masks ? WEIR_OK : weir_album_drop_masks(album, err);
}

bool weir_album_next_source(const weir_album *album, weir_image_files *files) {
    if (album->count == 0) return false;
    weir_image_file *first = files->end ? files->end : album->files, *end = first;
    while (end < album->files + album->count && end->source == first->source) end++;
    *files = (weir_image_files){first, end};
    return first < end;
}

weir_status weir_image_file_blame(weir_image_file *file, weir_error *err, const char *format, ...) {
    if (!weir_image_file_gives_row(file)) return WEIR_OK;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&file->fault, format, arguments);
    va_end(arguments);
    if (length >= 0) return WEIR_OK;
    file->fault = NULL;
    return weir_fail_memory(err);
}

void weir_image_file_pass_over(weir_image_file *file) {
    free(file->fault);
    file->fault = NULL;
    file->is_passed_over = true;
}

void weir_album_free(weir_album *album) {
    for (int i = 0; i < album->count; i++) {
        free(album->files[i].path);
        free(album->files[i].fault);
    }
    free(album->files);
    for (int i = 0; album->roots && i < album->source_count; i++) free(album->roots[i]);
    free(album->roots);
    if (album->spool) weir_stream_close(album->spool);
}
