/* libarchive behind weir_libarchive_module.
 *
 * A compressed tar is decompressed apart from its parsing, so that what it expands to can be
 * counted, and so that it is read to its end, where its checksum is. zlib does that for gzip, whose
 * checksum libarchive does not verify. */
#include "ingest/modules/libarchive.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/text.h"

enum { BLOCK_BYTES = 64 << 10, HEADER_BLOCK_BYTES = 4 << 10, TAR_HEADER_BYTES = 512 };

struct weir_unpacker {
    weir_packed_file file;
    struct archive *archive;
    struct archive *decompressor; /* This or `gzip` feeds `archive`, if the tar is compressed. */
    gzFile gzip;
    locale_t utf8; /* libarchive gives names in the locale's encoding, or not at all. */
    int64_t position, decompressed_bytes, claimed_bytes, unread_bytes;
    bool wants_header;   /* So that listing does not read what lies between the headers. */
    weir_status failure; /* A callback's, which comes before whatever libarchive makes of it. */
    weir_error cause;
    unsigned char stored[BLOCK_BYTES], decompressed[BLOCK_BYTES];
};

static weir_status refuse_size(const weir_unpacker *self, weir_error *err) {
    return weir_fail(err, WEIR_ERR_INPUT,
                     "expands to over %s, the limit for an archive of its size; if it can be "
                     "trusted, unpack it",
                     weir_size_text(self->file.most_bytes).text);
}

static weir_status refuse_damage(const char *complaint, weir_error *err) {
    if (!complaint || strcasestr(complaint, "truncated") || strcasestr(complaint, "unexpected end"))
        return weir_fail(err, WEIR_ERR_INPUT, "is cut short; fetch it again");
    if (strcasestr(complaint, "unsupported"))
        return weir_fail(err, WEIR_ERR_INPUT, "cannot be read in place (%s); unpack it", complaint);
    return weir_fail(err, WEIR_ERR_INPUT, "is damaged (%s); fetch it again", complaint);
}

static weir_status refuse(const weir_unpacker *self, struct archive *archive, weir_error *err) {
    if (self->failure != WEIR_OK) {
        *err = self->cause;
        return self->failure;
    }
    if (archive_errno(archive) == ENOMEM) return weir_fail_memory(err);
    return refuse_damage(archive_error_string(archive), err);
}

/* ---- The bytes that libarchive reads --------------------------------------------------------- */

static la_ssize_t read_stored(struct archive *archive, void *user, const void **bytes) {
    (void)archive;
    weir_unpacker *self = user;
    size_t size_bytes = self->wants_header ? HEADER_BLOCK_BYTES : BLOCK_BYTES;
    ssize_t got =
        TEMP_FAILURE_RETRY(pread(self->file.fd, self->stored, size_bytes, self->position));
    if (got < 0) self->failure = weir_fail_errno(&self->cause, "cannot be read");
    self->position += WEIR_MAX(got, 0);
    *bytes = self->stored;
    return got;
}

/* Never past the end, or a file that is cut short would seem to end there. */
static la_int64_t skip_stored(struct archive *archive, void *user, la_int64_t bytes) {
    (void)archive;
    weir_unpacker *self = user;
    bytes = WEIR_MAX(0, WEIR_MIN(bytes, self->file.size_bytes - self->position));
    self->position += bytes;
    return bytes;
}

static la_int64_t seek_stored(struct archive *archive, void *user, la_int64_t offset, int whence) {
    (void)archive;
    weir_unpacker *self = user;
    int64_t from = whence == SEEK_END   ? self->file.size_bytes
                   : whence == SEEK_CUR ? self->position
                                        : 0;
    if (offset < -from || offset > self->file.size_bytes - from) return ARCHIVE_FATAL;
    return self->position = from + offset;
}

static ssize_t inflate_block(weir_unpacker *self) {
    int got = gzread(self->gzip, self->decompressed, BLOCK_BYTES), code = Z_OK;
    const char *complaint = gzerror(self->gzip, &code), *after_name = strstr(complaint, ": ");
    if (code == Z_OK) return got;
    self->failure = code == Z_ERRNO ? weir_fail_errno(&self->cause, "cannot be read")
                    : code == Z_MEM_ERROR
                        ? weir_fail_memory(&self->cause)
                        : refuse_damage(after_name ? after_name + 2 : complaint, &self->cause);
    return -1;
}

static ssize_t decompress_block(weir_unpacker *self) {
    ssize_t got = archive_read_data(self->decompressor, self->decompressed, BLOCK_BYTES);
    if (got < 0 && self->failure == WEIR_OK)
        self->failure = refuse(self, self->decompressor, &self->cause);
    return got;
}

static la_ssize_t read_decompressed(struct archive *archive, void *user, const void **bytes) {
    (void)archive;
    weir_unpacker *self = user;
    ssize_t got = self->gzip ? inflate_block(self) : decompress_block(self);
    *bytes = self->decompressed;
    self->decompressed_bytes += WEIR_MAX(got, 0);
    if (self->decompressed_bytes <= self->file.most_bytes) return got;
    self->failure = refuse_size(self, &self->cause);
    return -1;
}

/* ---- Opening --------------------------------------------------------------------------------- */

static weir_status open_gzip(weir_unpacker *self, weir_error *err) {
    int fd = fcntl(self->file.fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0) return weir_fail_errno(err, "cannot be read");
    self->gzip = gzdopen(fd, "rb");
    if (!self->gzip) close(fd);
    return self->gzip && gzbuffer(self->gzip, BLOCK_BYTES / 2) == 0 ? WEIR_OK
                                                                    : weir_fail_memory(err);
}

static weir_status open_decompressor(weir_unpacker *self, weir_error *err) {
    struct archive *raw = self->decompressor = archive_read_new();
    if (!raw) return weir_fail_memory(err);
    archive_read_support_filter_xz(raw);
    archive_read_support_filter_zstd(raw);
    archive_read_support_filter_bzip2(raw);
    archive_read_support_filter_lz4(raw);
    struct archive_entry *whole = NULL;
    bool opened = archive_read_support_format_raw(raw) == ARCHIVE_OK &&
                  archive_read_open(raw, self, NULL, read_stored, NULL) == ARCHIVE_OK &&
                  archive_read_next_header(raw, &whole) == ARCHIVE_OK;
    return opened ? WEIR_OK : refuse(self, raw, err);
}

static weir_status set_encoding(const weir_unpacker *self, weir_error *err) {
    const char *encoding = self->file.encoding;
    locale_t usual = uselocale(self->utf8);
    int outcome = archive_read_set_format_option(self->archive, NULL, "hdrcharset", encoding);
    uselocale(usual);
    if (outcome == ARCHIVE_OK) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE,
                     "cannot be read with --encoding %s; try cp932 or cp437, or see `iconv -l`",
                     encoding);
}

static bool is_compressed(const weir_unpacker *self) { return self->gzip || self->decompressor; }

static weir_status open_unpacker(weir_unpacker **unpacker, weir_packed_file file, weir_error *err) {
    weir_unpacker *self = *unpacker = malloc(sizeof *self);
    if (!self) return weir_fail_memory(err);
    memset(self, 0, offsetof(weir_unpacker, cause));
    self->file = file;
    self->position = file.start;
    if (file.packing == WEIR_PACKING_TAR_GZIP) WEIR_TRY(open_gzip(self, err));
    if (file.packing == WEIR_PACKING_TAR_COMPRESSED) WEIR_TRY(open_decompressor(self, err));
    if (file.packing != WEIR_PACKING_ZIP_ENTRY)
        self->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    struct archive *archive = self->archive = archive_read_new();
    if (!archive) return weir_fail_memory(err);
    int outcome = file.packing == WEIR_PACKING_ZIP
                      ? archive_read_support_format_zip_seekable(archive)
                  : file.packing == WEIR_PACKING_ZIP_ENTRY
                      ? archive_read_support_format_zip_streamable(archive)
                      : archive_read_support_format_tar(archive);
    if (outcome != ARCHIVE_OK) return refuse(self, archive, err);
    if (file.encoding) WEIR_TRY(set_encoding(self, err));
    if (file.packing == WEIR_PACKING_ZIP) archive_read_set_seek_callback(archive, seek_stored);
    outcome = is_compressed(self)
                  ? archive_read_open(archive, self, NULL, read_decompressed, NULL)
                  : archive_read_open2(archive, self, NULL, read_stored, skip_stored, NULL);
    if (outcome == ARCHIVE_OK) return WEIR_OK;
    if (file.packing == WEIR_PACKING_ZIP && self->failure == WEIR_OK &&
        archive_errno(archive) != ENOMEM)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "is not a whole zip archive; if it is cut short, fetch it again");
    return refuse(self, archive, err);
}

static void close_unpacker(weir_unpacker *self) {
    if (!self) return;
    archive_read_free(self->archive);
    archive_read_free(self->decompressor);
    if (self->gzip) gzclose(self->gzip);
    if (self->utf8) freelocale(self->utf8);
    free(self);
}

/* ---- Entries --------------------------------------------------------------------------------- */

static int two_bytes_at(const unsigned char *bytes) { return bytes[0] | bytes[1] << 8; }

/* libarchive tells only where a zip's entry has its data. Its header ends there, after a name and
 * extra fields whose lengths it gives. Methods other than none and deflate are read only in turn,
 * since their dictionaries would be too much for every worker to hold. */
static int64_t find_zip_header(weir_unpacker *self, int64_t data) {
    enum { FIXED_BYTES = 30, METHOD_AT = 8, NAME_AT = 26, EXTRA_AT = 28, USUAL_BYTES = 512 };
    unsigned char *before = self->decompressed;
    for (int64_t reach = USUAL_BYTES; reach <= BLOCK_BYTES; reach *= BLOCK_BYTES / USUAL_BYTES) {
        int64_t got = WEIR_MIN(reach, data);
        if (pread(self->file.fd, before, got, data - got) != got) return -1;
        for (int64_t length = FIXED_BYTES; length <= got; length++) {
            const unsigned char *at = before + got - length;
            if (memcmp(at, "PK\3\4", 4) != 0 ||
                FIXED_BYTES + two_bytes_at(at + NAME_AT) + two_bytes_at(at + EXTRA_AT) != length)
                continue;
            int method = two_bytes_at(at + METHOD_AT);
            return method == 0 || method == Z_DEFLATED ? data - length : -1;
        }
    }
    return -1;
}

static int64_t offset_of(weir_unpacker *self, struct archive_entry *header) {
    int64_t data = archive_filter_bytes(self->archive, 0);
    if (self->file.packing == WEIR_PACKING_ZIP) return find_zip_header(self, data);
    bool is_whole =
        self->file.packing == WEIR_PACKING_TAR && archive_entry_sparse_count(header) == 0;
    return is_whole ? data : -1;
}

static weir_packed_entry entry_of(weir_unpacker *self, struct archive_entry *header) {
    weir_packed_entry entry = {WEIR_ENTRY_HARD_LINK, archive_entry_pathname(header),
                               archive_entry_hardlink(header), .offset = -1};
    if (entry.link) return entry;
    entry.link = archive_entry_symlink(header);
    mode_t type = archive_entry_filetype(header);
    entry.kind = entry.link         ? WEIR_ENTRY_SYMBOLIC_LINK
                 : type == AE_IFREG ? WEIR_ENTRY_FILE
                 : type == AE_IFDIR ? WEIR_ENTRY_FOLDER
                                    : WEIR_ENTRY_SPECIAL;
    if (entry.kind != WEIR_ENTRY_FILE) return entry;
    entry.size_bytes = archive_entry_size(header);
    entry.offset = offset_of(self, header);
    return entry;
}

/* A tar ends with zeros, which libarchive does not insist on. */
static weir_status finish(weir_unpacker *self, weir_error *err) {
    if (self->file.packing >= WEIR_PACKING_TAR &&
        archive_filter_bytes(self->archive, 0) == archive_read_header_position(self->archive))
        return refuse_damage(NULL, err);
    const void *rest = NULL;
    while (is_compressed(self) && read_decompressed(NULL, self, &rest) > 0) continue;
    return self->failure == WEIR_OK ? WEIR_OK : refuse(self, self->archive, err);
}

static weir_status read_header(weir_unpacker *self, weir_packed_entry *entry, weir_error *err) {
    struct archive_entry *header = NULL;
    int outcome = archive_read_next_header(self->archive, &header);
    if (outcome == ARCHIVE_EOF) return finish(self, err);
    if (outcome != ARCHIVE_OK && outcome != ARCHIVE_WARN) return refuse(self, self->archive, err);
    if (outcome == ARCHIVE_WARN && self->file.encoding)
        return weir_fail(err, WEIR_ERR_INPUT,
                         "holds a name that is not in %s; give another --encoding",
                         self->file.encoding);
    if (archive_entry_is_encrypted(header))
        return weir_fail(err, WEIR_ERR_INPUT, "is encrypted; unpack it with its password");
    *entry = entry_of(self, header);
    if (self->file.packing == WEIR_PACKING_ZIP_ENTRY) {
        self->unread_bytes = self->file.most_bytes; /* Its size may follow its data. */
        return WEIR_OK;
    }
    if (!entry->path || entry->size_bytes < 0) return refuse_damage("a member's header", err);
    if (entry->size_bytes > self->file.most_bytes - self->claimed_bytes - TAR_HEADER_BYTES)
        return refuse_size(self, err);
    self->claimed_bytes += entry->size_bytes + TAR_HEADER_BYTES;
    self->unread_bytes = entry->size_bytes;
    return WEIR_OK;
}

static weir_status next_entry(weir_unpacker *self, weir_packed_entry *entry, weir_error *err) {
    *entry = (weir_packed_entry){WEIR_ENTRY_END};
    locale_t usual = uselocale(self->utf8);
    self->wants_header = !is_compressed(self);
    weir_status status = read_header(self, entry, err);
    self->wants_header = false;
    uselocale(usual);
    return status;
}

static weir_status read_entry(weir_unpacker *self, void *bytes, size_t size_bytes, ssize_t *got,
                              weir_error *err) {
    *got = archive_read_data(self->archive, bytes, size_bytes);
    if (*got < 0) return refuse(self, self->archive, err);
    self->unread_bytes -= *got;
    if (self->unread_bytes < 0 || (*got == 0 && self->unread_bytes > 0))
        return refuse_damage("a member is not of the size that it claims", err);
    return WEIR_OK;
}

const weir_libarchive_module weir_libarchive = {WEIR_RELEASE, open_unpacker, next_entry, read_entry,
                                                close_unpacker};
