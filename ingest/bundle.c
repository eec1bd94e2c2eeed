#include "ingest/bundle.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "base/fork.h"
#include "base/module.h"
#include "ingest/archive.h"
#include "ingest/foreign.h"
#include "ingest/picture/picture.h"

enum {
    MOST_EXPANSION = 200,           /* Times the archive's size, */
    FREE_EXPANSION_BYTES = 1 << 28, /* unless it stays under this. */
    HEAD_BYTES = 512,
    MOST_LISTED = 8,
};

/* ---- Names ----------------------------------------------------------------------------------- */

static bool matches(const char *pattern, const char *name) {
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

bool weir_name_is_hidden(const char *name) {
    static const char *const patterns[] = {".*",           "__MACOSX",  "@eaDir",
                                           "$RECYCLE.BIN", "*.partial", "*.partial.lease"};
    for (int i = 0; i < WEIR_COUNT(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0) return true;
    return false;
}

size_t weir_path_hidden_length(const char *path) {
    char name[NAME_MAX + 1];
    for (const char *at = path, *end = path; *end; at = end + 1) {
        end = strchrnul(at, '/');
        snprintf(name, sizeof name, "%.*s", (int)(end - at), at);
        if (weir_name_is_hidden(name)) return end - path;
    }
    return 0;
}

weir_path weir_path_plain(const char *path) {
    weir_path plain;
    size_t used = 0;
    for (const char *at = path, *end = path; *end; at = end + 1) {
        end = strchrnul(at, '/');
        size_t length = end - at;
        if (length == 2 && memcmp(at, "..", 2) == 0) {
            while (used > 0 && plain.text[--used] != '/') continue;
        } else if (length > (*at == '.') && used + length + 1 < sizeof plain.text) {
            if (used > 0) plain.text[used++] = '/';
            memcpy(plain.text + used, at, length);
            used += length;
        }
    }
    plain.text[used] = '\0';
    return plain;
}

static int depth_of(const char *path) {
    int depth = 0;
    for (; *path; path++) depth += *path == '/';
    return depth;
}

static bool is_named_as_tar(const char *name) {
    return matches("*.@(tar|tar.*|tgz|tbz|tbz2|txz|tzst)", name);
}

/* ---- What a file's first bytes tell ---------------------------------------------------------- */

typedef struct preview {
    unsigned char bytes[HEAD_BYTES]; /* Inflated, if they are gzip, and filled up with zeros. */
    bool is_gzip;
} preview;

/* What is wrong with the file itself is for its real reader to say. */
static weir_status look_at(const char *file, preview *first, weir_error *err) {
    *first = (preview){0};
    struct stat facts;
    errno = 0;
    gzFile stream = stat(file, &facts) == 0 && S_ISREG(facts.st_mode) ? gzopen(file, "rbe") : NULL;
    if (!stream) return weir_errno_check_reading(file, err);
    gzbuffer(stream, sizeof first->bytes);
    int got = gzread(stream, first->bytes, sizeof first->bytes);
    weir_status status = got < 0 ? weir_errno_check_reading(file, err) : WEIR_OK;
    first->is_gzip = !gzdirect(stream);
    gzclose(stream);
    return status;
}

#define STARTS(head, magic) (memcmp((head)->bytes, magic, sizeof(magic) - 1) == 0)

bool weir_tar_recognise(const unsigned char *head, size_t head_bytes) {
    enum { NAME_BYTES = 100, MAGIC_AT = 257 };
    return head_bytes >= WEIR_HEAD_BYTES && memcmp(head + MAGIC_AT, "ustar", 5) == 0 &&
           memchr(head + NAME_BYTES, '\0', MAGIC_AT - NAME_BYTES);
}

static bool starts_with_npy(const preview *first) {
    enum { NAME_LENGTH_AT = 26, NAME_AT = 30 };
    size_t end = NAME_AT + first->bytes[NAME_LENGTH_AT];
    return memcmp(first->bytes + end - strlen(".npy"), ".npy", strlen(".npy")) == 0;
}

static weir_packing packing_of(const preview *first, const char *file) {
    enum { MODE_AT = 100 }; /* The oldest tars have no magic, but have octal digits there. */
    if (weir_tar_recognise(first->bytes, sizeof first->bytes) ||
        (is_named_as_tar(file) && first->bytes[HEAD_BYTES - 1] == 0 &&
         strspn((const char *)first->bytes + MODE_AT, " 01234567") > 3))
        return first->is_gzip ? WEIR_PACKING_TAR_GZIP : WEIR_PACKING_TAR;
    if (first->is_gzip) return WEIR_PACKING_NONE;
    if (STARTS(first, "PK\3\4")) {
        bool is_npz = matches("*.npz", file) || (starts_with_npy(first) && !matches("*.zip", file));
        return is_npz ? WEIR_PACKING_NONE : WEIR_PACKING_ZIP;
    }
    bool is_compressed = STARTS(first, "\xFD\x37zXZ") || STARTS(first, "\x28\xB5\x2F\xFD") ||
                         STARTS(first, "\x04\x22\x4D\x18") ||
                         (STARTS(first, "BZh") && memcmp(first->bytes + 4, "1AY", 3) == 0);
    return is_compressed ? WEIR_PACKING_TAR_COMPRESSED : WEIR_PACKING_NONE;
}

/* How far back the decompressor may refer, which is what it holds. */
static size_t window_bytes(const preview *first) {
    enum { BLOCKS_BYTES = 9 << 20, LARGEST_XZ_BYTES = 64 << 20 };
    const unsigned char *bytes = first->bytes;
    if (STARTS(first, "\xFD\x37zXZ")) {
        /* The first block's header ends with the filter LZMA2, its length, and the dictionary. */
        const unsigned char *filter =
            memmem(bytes + 14, 4UL * WEIR_MIN(bytes[12], 100), "\x21\1", 2);
        if (!filter || filter[2] > 40) return LARGEST_XZ_BYTES;
        return (2UL + filter[2] % 2) << (filter[2] / 2 + 11);
    }
    if (!STARTS(first, "\x28\xB5\x2F\xFD")) return BLOCKS_BYTES; /* Of bzip2 or lz4. */
    enum { SINGLE_SEGMENT = 0x20 };
    if (!(bytes[4] & SINGLE_SEGMENT)) return (8UL + bytes[5] % 8) << (bytes[5] / 8 + 7);
    size_t content_bytes = ZSTD_getFrameContentSize(bytes, sizeof first->bytes);
    return WEIR_MIN(content_bytes, (size_t)INT_MAX);
}

/* ---- Reading --------------------------------------------------------------------------------- */

static weir_status with_name(const weir_bundle *bundle, weir_status status, weir_error *err) {
    if (status != WEIR_OK && status != WEIR_ERR_MEMORY)
        weir_error_prefix(err, "%s ", bundle->file.text);
    return status;
}

static void split(weir_bundle *bundle, const char *path) {
    const char *inside = weir_archive_split(path, &bundle->file);
    bundle->inside = weir_path_plain(inside ? inside : "");
}

static weir_status start(weir_bundle *bundle, weir_error *err) {
    const char *file = bundle->file.text;
    weir_packed_file *packed = &bundle->packed;
    weir_path need = weir_path_of("%s is a zip or tar archive; unpack it, or install libarchive "
                                  "(Debian's libarchive-dev)",
                                  file);
    errno = 0;
    bundle->module =
        weir_module_load("weir_libarchive", RTLD_LOCAL, need.text, WEIR_ERR_INPUT, err);
    if (!bundle->module)
        return weir_errno_shows_no_memory() ? weir_fail_memory(err) : WEIR_ERR_INPUT;
    struct stat facts;
    bundle->stream = weir_stream_open(file, "rbe");
    if (!bundle->stream || fstat(fileno(bundle->stream), &facts) != 0)
        return weir_fail_errno(err, "cannot open %s", file);
    packed->fd = fileno(bundle->stream);
    packed->size_bytes = facts.st_size;
    if (packed->packing != WEIR_PACKING_ZIP_ENTRY)
        packed->most_bytes = WEIR_MAX(MOST_EXPANSION * facts.st_size, FREE_EXPANSION_BYTES);
    if (packed->encoding) weir_fork_defer(); /* iconv's table of converters has a lock. */
    weir_status status = bundle->module->open(&bundle->unpacker, *packed, err);
    if (packed->encoding) weir_fork_allow();
    return with_name(bundle, status, err);
}

weir_status weir_bundle_open(weir_bundle *bundle, const char *path, weir_error *err) {
    split(bundle, path);
    preview first;
    WEIR_TRY(look_at(bundle->file.text, &first, err));
    bundle->packed.packing = packing_of(&first, bundle->file.text);
    if (bundle->packed.packing != WEIR_PACKING_NONE) return start(bundle, err);
    return weir_fail(err, WEIR_ERR_INPUT, "%s changed while it was read", bundle->file.text);
}

/* libarchive converts the times in a zip, and the time zone has a lock. */
static weir_status advance(weir_bundle *bundle, weir_error *err) {
    bool is_zip = bundle->packed.packing < WEIR_PACKING_TAR;
    if (is_zip) weir_fork_defer();
    weir_status status = bundle->module->next(bundle->unpacker, &bundle->entry, err);
    if (is_zip) weir_fork_allow();
    bundle->head_bytes = 0;
    bundle->entries++;
    return with_name(bundle, status, err);
}

bool weir_bundle_covers(const weir_bundle *bundle, const char *path) {
    const char *inside = bundle->inside.text;
    size_t length = strlen(inside);
    return length == 0 || (strncmp(path, inside, length) == 0 && strchr("/", path[length]));
}

weir_status weir_bundle_next(weir_bundle *bundle, weir_error *err) {
    weir_packed_entry *entry = &bundle->entry;
    do {
        WEIR_TRY(advance(bundle, err));
        if (entry->kind == WEIR_ENTRY_END) return WEIR_OK;
        if (strlen(entry->path) >= PATH_MAX)
            return weir_fail(err, WEIR_ERR_INPUT, "%s holds a path of over %d bytes",
                             bundle->file.text, PATH_MAX - 1);
        bundle->entry_path = weir_path_plain(entry->path);
        entry->path = bundle->entry_path.text;
        if (depth_of(entry->path) > WEIR_MOST_DEPTH)
            return weir_fail(err, WEIR_ERR_INPUT, "folders are nested over %d deep in %s",
                             WEIR_MOST_DEPTH, bundle->file.text);
    } while (entry->kind == WEIR_ENTRY_FOLDER || !*entry->path);
    return WEIR_OK;
}

weir_status weir_bundle_open_entry(weir_bundle *bundle, const char *path, int64_t number,
                                   weir_error *err) {
    WEIR_TRY(weir_bundle_open(bundle, path, err));
    do WEIR_TRY(weir_bundle_next(bundle, err));
    while (bundle->entries < number && bundle->entry.kind != WEIR_ENTRY_END);
    if (bundle->entry.kind == WEIR_ENTRY_FILE) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_INPUT, "%s changed while it was read", bundle->file.text);
}

weir_status weir_bundle_open_at(weir_bundle *bundle, const char *path, int64_t offset,
                                int64_t size_bytes, weir_error *err) {
    split(bundle, path);
    bundle->packed = (weir_packed_file){
        .packing = WEIR_PACKING_ZIP_ENTRY, .start = offset, .most_bytes = size_bytes};
    WEIR_TRY(start(bundle, err));
    return advance(bundle, err);
}

weir_status weir_bundle_read(weir_bundle *bundle, void *bytes, size_t size_bytes, ssize_t *got,
                             weir_error *err) {
    if (bundle->head_bytes == 0)
        return with_name(bundle,
                         bundle->module->read(bundle->unpacker, bytes, size_bytes, got, err), err);
    *got = (ssize_t)WEIR_MIN(size_bytes, bundle->head_bytes);
    memcpy(bytes, bundle->head, *got);
    bundle->head_bytes -= *got;
    memmove(bundle->head, bundle->head + *got, bundle->head_bytes);
    return WEIR_OK;
}

weir_status weir_bundle_is_at_image(weir_bundle *bundle, bool *is_image, weir_error *err) {
    *is_image = weir_picture_is_meant(&(weir_picture){0}, bundle->entry.path);
    if (*is_image || bundle->entry.kind != WEIR_ENTRY_FILE) return WEIR_OK;
    ssize_t got = 0;
    WEIR_TRY(weir_bundle_read(bundle, bundle->head, sizeof bundle->head, &got, err));
    bundle->head_bytes = got;
    *is_image = weir_picture_recognise(bundle->head, got);
    return WEIR_OK;
}

void weir_bundle_close(weir_bundle *bundle) {
    if (bundle->unpacker) bundle->module->close(bundle->unpacker);
    if (bundle->stream) weir_stream_close(bundle->stream);
    bundle->unpacker = NULL;
    bundle->stream = NULL;
    bundle->entries = 0;
}

/* ---- What it holds --------------------------------------------------------------------------- */

/* The files that are not images, less those that only describe the others. */
typedef struct inventory {
    weir_dictionary names; /* The first few. */
    int64_t last;          /* The number of the last; of two with one name, it counts. */
    bool has_image, has_array;
} inventory;

static bool is_office_part(const char *path) {
    return matches("@(\\[Content_Types].xml|mimetype|docProps/*|xl/workbook.*|xl/media/*)", path);
}

static bool is_description(const char *path) {
    return matches("@(readme*|licen[cs]e*|copying*|citation*|index|*.md|*.pdf|*.names)",
                   basename(path));
}

static weir_status take_stock(weir_bundle *bundle, inventory *found, weir_error *err) {
    const weir_packed_entry *entry = &bundle->entry;
    bool is_zip = bundle->packed.packing == WEIR_PACKING_ZIP;
    const char *inside = bundle->inside.text;
    while (!found->has_image) {
        WEIR_TRY(weir_bundle_next(bundle, err));
        if (entry->kind == WEIR_ENTRY_END) break;
        if (is_zip && is_office_part(entry->path))
            return weir_fail(err, WEIR_ERR_INPUT,
                             "%s is an Excel workbook (.xlsx) or another such document; save the "
                             "sheet as CSV UTF-8",
                             bundle->file.text);
        found->has_array |= is_zip && !*inside && matches("*.npy", entry->path);
        found->has_array |= is_zip && strcmp(entry->path, weir_path_of("%s.npy", inside).text) == 0;
        bool is_named = strcmp(entry->path, inside) == 0;
        if (!weir_bundle_covers(bundle, entry->path) ||
            weir_path_hidden_length(entry->path + strlen(inside)) > 0)
            continue;
        WEIR_TRY(weir_bundle_is_at_image(bundle, &found->has_image, err));
        if (entry->kind != WEIR_ENTRY_FILE || (is_description(entry->path) && !is_named)) continue;
        if (found->names.count <= MOST_LISTED)
            WEIR_TRY(
                weir_dictionary_add(&found->names, entry->path, strlen(entry->path), NULL, err));
        found->last = bundle->entries;
    }
    return WEIR_OK;
}

static weir_status refuse_choice(const weir_bundle *bundle, const weir_dictionary *names,
                                 weir_error *err) {
    const char *file = bundle->file.text;
    if (names->count == 0 && *bundle->inside.text)
        return weir_fail(
            err, WEIR_ERR_INPUT,
            "%s holds no '%s'; give its whole path in the archive, with any top folder", file,
            bundle->inside.text);
    if (names->count == 0)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s is an archive with no image, table or array in it", file);
    if (names->count == 1)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "%s holds another archive, %s; unpack the outer one, and give that", file,
                         names->names[0]);
    weir_error_set(err, WEIR_ERR_INPUT, "%s is an archive of several files, and no images:", file);
    for (int i = 0; i < names->count; i++)
        weir_error_add_line(err, "  %.80s", i < MOST_LISTED ? names->names[i] : "...");
    weir_error_add_line(err, "Name what to read, as in: %s:%s", file, names->names[0]);
    return WEIR_ERR_INPUT;
}

static weir_status choose(const weir_bundle *bundle, const inventory *found,
                          weir_bundle_contents *contents, weir_error *err) {
    const weir_dictionary *names = &found->names;
    contents->kind = found->has_image   ? WEIR_BUNDLE_IMAGES
                     : found->has_array ? WEIR_BUNDLE_NONE
                                        : WEIR_BUNDLE_FILE;
    contents->entry = found->last;
    if (contents->kind != WEIR_BUNDLE_FILE) return WEIR_OK;
    if (names->count == 1 && !is_named_as_tar(names->names[0]) &&
        !matches("*.@(zip|npz)", names->names[0]))
        return WEIR_OK;
    return refuse_choice(bundle, names, err);
}

weir_status weir_bundle_look(const char *path, weir_bundle_contents *contents, weir_error *err) {
    weir_bundle bundle = {0};
    split(&bundle, path);
    preview first;
    WEIR_TRY(look_at(bundle.file.text, &first, err));
    weir_packing packing = bundle.packed.packing = packing_of(&first, bundle.file.text);
    *contents = (weir_bundle_contents){WEIR_BUNDLE_NONE};
    if (packing == WEIR_PACKING_NONE) return WEIR_OK;
    if (packing == WEIR_PACKING_ZIP && !matches("*.zip", bundle.file.text))
        WEIR_TRY(weir_foreign_check(bundle.file.text, first.bytes, sizeof first.bytes, err));
    inventory found = {0};
    weir_status status = start(&bundle, err);
    /* A table or an array may be compressed in the same ways as a tar. */
    bool is_other = status == WEIR_ERR_INPUT && packing == WEIR_PACKING_TAR_COMPRESSED &&
                    !is_named_as_tar(bundle.file.text);
    if (status == WEIR_OK) status = take_stock(&bundle, &found, err);
    if (status == WEIR_OK) status = choose(&bundle, &found, contents, err);
    if (packing == WEIR_PACKING_TAR_COMPRESSED) contents->window_bytes = window_bytes(&first);
    weir_dictionary_free(&found.names);
    weir_bundle_close(&bundle);
    return is_other ? WEIR_OK : status;
}
