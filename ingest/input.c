#include "ingest/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>
#include <zlib.h>

#include "base/fork.h"
#include "ingest/archive.h"

typedef struct weir_input_state {
    int fd;
    const char *key; /* Set if the bytes come from `archive` instead. */
    weir_archive archive;
    weir_bundle *bundle; /* Or from this. */
    bool seekable;
    FILE *spool;
    int64_t spooled_bytes;
    XXH3_state_t *hash;
    bool gzip, inside_stream;
    z_stream zlib; /* Its next_in and avail_in mark the unused part of `stored`, gzip or not. */
    size_t head_given_bytes;
    unsigned char stored[64 << 10];
} stream;

weir_input weir_input_of(const char *path, const char *spool_folder) {
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    return (weir_input){.path = path, .name = name, .spool_folder = spool_folder};
}

static int64_t read_nothing(void *user, int64_t offset, void *bytes, size_t size_bytes) {
    (void)user, (void)offset, (void)bytes, (void)size_bytes;
    return 0;
}

weir_input weir_input_named(const char *name, const weir_source_options *reading,
                            const char *spool_folder) {
    weir_input input = weir_input_of(name, spool_folder);
    input.names_encoding = reading->labels ? NULL : reading->encoding; /* Or it is the table's. */
    for (int i = 0; i < reading->virtual_file_count; i++)
        if (strcmp(reading->virtual_files[i].name, name) == 0)
            input.virtual_file = &reading->virtual_files[i];
    static const weir_virtual_file empty = {.read = read_nothing};
    for (int i = 0; i < reading->virtual_table_count; i++)
        if (strcmp(reading->virtual_tables[i].name, name) == 0)
            input.virtual_table = &reading->virtual_tables[i];
    if (input.virtual_table) input.virtual_file = &empty;
    input.file_reader = reading->file_reader;
    return input;
}

const char *weir_input_scratch_folder(const weir_input *input) {
    const char *folder = input->spool_folder ? input->spool_folder : getenv("TMPDIR");
    return folder && *folder ? folder : P_tmpdir;
}

weir_status weir_input_open_scratch(const weir_input *input, FILE **file, weir_error *err) {
    return weir_scratch_open(weir_input_scratch_folder(input), file, err);
}

static weir_status open_file(weir_input *input, weir_error *err) {
    stream *state = input->state;
    bool standard = strcmp(input->path, "-") == 0;
    state->fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                         : open(input->path, O_RDONLY | O_CLOEXEC);
    struct stat facts;
    if (state->fd < 0 || fstat(state->fd, &facts) != 0)
        return weir_fail_errno(err, "cannot open %s", input->name);
    input->is_folder = S_ISDIR(facts.st_mode);
    state->seekable = S_ISREG(facts.st_mode) && lseek(state->fd, 0, SEEK_CUR) == 0;
    if (state->seekable) input->size_bytes = facts.st_size;
    bool spools = input->spool_folder && !state->seekable && !input->is_folder;
    return spools ? weir_input_open_scratch(input, &state->spool, err) : WEIR_OK;
}

weir_status weir_input_look(weir_input *input, weir_error *err) {
    if (input->virtual_file || strcmp(input->path, "-") == 0) input->bundle.kind = WEIR_BUNDLE_NONE;
    if (input->bundle.kind != WEIR_BUNDLE_UNKNOWN) return WEIR_OK;
    weir_bundle_contents contents;
    WEIR_TRY(weir_bundle_look(input->path, &contents, err));
    input->bundle = contents;
    return WEIR_OK;
}

static weir_status start_entry(weir_input *input, weir_error *err) {
    stream *state = input->state;
    if (!state->bundle) state->bundle = calloc(1, sizeof *state->bundle);
    if (!state->bundle) return weir_fail_memory(err);
    weir_bundle_close(state->bundle);
    WEIR_TRY(weir_bundle_open_entry(state->bundle, input->path, input->bundle.entry, err));
    input->size_bytes = state->bundle->entry.size_bytes;
    return WEIR_OK;
}

static weir_status open_stream(weir_input *input, weir_error *err) {
    WEIR_TRY(weir_input_look(input, err));
    stream *state = input->state = calloc(1, sizeof *state);
    if (!state) return weir_fail_memory(err);
    state->fd = -1;
    state->hash = XXH3_createState();
    if (!state->hash || inflateInit2(&state->zlib, MAX_WBITS + 16) != Z_OK)
        return weir_fail_memory(err);
    state->seekable = input->virtual_file || input->bundle.kind != WEIR_BUNDLE_NONE;
    if (state->seekable) return WEIR_OK;
    weir_path file;
    state->key = weir_archive_split(input->path, &file);
    state->seekable = state->key != NULL;
    return state->key ? weir_archive_open(&state->archive, file.text, err) : open_file(input, err);
}

static weir_status read_virtual(const weir_input *input, void *bytes, size_t size_bytes,
                                ssize_t *got, weir_error *err) {
    const weir_virtual_file *file = input->virtual_file;
    *got = file->read(file->user, input->done_bytes, bytes, size_bytes);
    return *got >= 0 ? WEIR_OK : weir_fail(err, WEIR_ERR_IO, "cannot read %s", input->name);
}

/* One read from wherever the bytes are. What is new from a pipe also goes into its copy. */
static weir_status read_some(weir_input *input, void *bytes, size_t size_bytes, ssize_t *got,
                             weir_error *err) {
    stream *state = input->state;
    if (input->virtual_file) return read_virtual(input, bytes, size_bytes, got, err);
    if (state->key) return weir_archive_read(&state->archive, bytes, size_bytes, got, err);
    if (state->bundle) return weir_bundle_read(state->bundle, bytes, size_bytes, got, err);
    bool replays = input->done_bytes < state->spooled_bytes;
    int fd = replays ? fileno(state->spool) : state->fd;
    do {
        *got = replays || state->seekable ? pread(fd, bytes, size_bytes, input->done_bytes)
                                          : read(fd, bytes, size_bytes);
    } while (*got < 0 && errno == EINTR);
    if (*got < 0) return weir_fail_errno(err, "cannot read %s", input->name);
    if (replays || !state->spool) return WEIR_OK;
    if (fwrite(bytes, 1, *got, state->spool) != (size_t)*got || fflush(state->spool) != 0)
        return weir_fail_errno(err, "cannot keep a copy of %s in %s", input->name,
                               input->spool_folder);
    state->spooled_bytes += *got;
    return WEIR_OK;
}

static weir_status read_stored(weir_input *input, unsigned char *bytes, size_t size_bytes,
                               size_t *got_bytes, weir_error *err) {
    for (*got_bytes = 0; *got_bytes < size_bytes;) {
        ssize_t got = 0;
        WEIR_TRY(read_some(input, bytes + *got_bytes, size_bytes - *got_bytes, &got, err));
        if (got == 0) {
            input->size_bytes = input->done_bytes;
            input->checksum = XXH3_64bits_digest(input->state->hash);
            break;
        }
        XXH3_64bits_update(input->state->hash, bytes + *got_bytes, got);
        input->done_bytes += got;
        *got_bytes += got;
    }
    return WEIR_OK;
}

static weir_status refill_with(weir_input *input, size_t size_bytes, weir_error *err) {
    stream *state = input->state;
    size_t got_bytes = 0;
    WEIR_TRY(read_stored(input, state->stored, size_bytes, &got_bytes, err));
    state->zlib.next_in = state->stored;
    state->zlib.avail_in = (uInt)got_bytes;
    return WEIR_OK;
}

static weir_status refill(weir_input *input, weir_error *err) {
    return refill_with(input, sizeof input->state->stored, err);
}

static weir_status read_plain(weir_input *input, unsigned char *bytes, size_t size_bytes,
                              size_t *got_bytes, weir_error *err) {
    z_stream *held = &input->state->zlib;
    size_t held_bytes = WEIR_MIN(size_bytes, held->avail_in);
    memcpy(bytes, held->next_in, held_bytes);
    held->next_in += held_bytes;
    held->avail_in -= (uInt)held_bytes;
    WEIR_TRY(read_stored(input, bytes + held_bytes, size_bytes - held_bytes, got_bytes, err));
    *got_bytes += held_bytes;
    return WEIR_OK;
}

/* A gzip file may hold several streams, as `cat` and bgzip leave them, and zeros that fill its last
 * block. */
static weir_status read_inflated(weir_input *input, unsigned char *bytes, size_t size_bytes,
                                 size_t *got_bytes, weir_error *err) {
    stream *state = input->state;
    z_stream *zlib = &state->zlib;
    for (*got_bytes = 0; *got_bytes < size_bytes; *got_bytes = zlib->next_out - bytes) {
        if (zlib->avail_in == 0) WEIR_TRY(refill(input, err));
        if (zlib->avail_in == 0 && !state->inside_stream) break;
        zlib->next_out = bytes + *got_bytes;
        if (!state->inside_stream && *zlib->next_in == 0) {
            zlib->next_in++, zlib->avail_in--;
            continue;
        }
        if (!state->inside_stream) inflateReset(zlib);
        zlib->avail_out = (uInt)WEIR_MIN(size_bytes - *got_bytes, (size_t)INT_MAX);
        int outcome = inflate(zlib, Z_NO_FLUSH);
        if (outcome == Z_MEM_ERROR) return weir_fail_memory(err);
        if (outcome != Z_OK && outcome != Z_STREAM_END)
            return weir_fail(err, WEIR_ERR_INPUT, "%s is a damaged gzip file (%s); fetch it again",
                             input->name, zlib->msg ? zlib->msg : "it is cut short");
        state->inside_stream = outcome == Z_OK;
    }
    return WEIR_OK;
}

static weir_status read_decoded(weir_input *input, unsigned char *bytes, size_t size_bytes,
                                size_t *got_bytes, weir_error *err) {
    return (input->state->gzip ? read_inflated : read_plain)(input, bytes, size_bytes, got_bytes,
                                                             err);
}

weir_status weir_input_start(weir_input *input, weir_error *err) {
    bool untouched = input->state && input->state->head_given_bytes == 0;
    if (untouched) return WEIR_OK;
    if (!input->state) WEIR_TRY(open_stream(input, err));
    if (input->is_folder || input->bundle.kind == WEIR_BUNDLE_IMAGES) return WEIR_OK;
    if (input->bundle.kind == WEIR_BUNDLE_FILE) WEIR_TRY(start_entry(input, err));
    stream *state = input->state;
    if (state->key)
        WEIR_TRY(weir_archive_start(&state->archive, state->key, weir_input_scratch_folder(input),
                                    &input->size_bytes, err));
    input->archive_bytes = state->archive.reading_bytes;
    input->done_bytes = 0;
    state->head_given_bytes = 0;
    state->inside_stream = false;
    XXH3_64bits_reset(state->hash);
    /* An archive's first values may cost much, and often only the header is wanted. */
    WEIR_TRY(refill_with(input, state->key ? sizeof input->head : sizeof state->stored, err));
    state->gzip = state->zlib.avail_in >= 2 && memcmp(state->stored, "\x1F\x8B", 2) == 0;
    return read_decoded(input, input->head, sizeof input->head, &input->head_bytes, err);
}

weir_status weir_input_read(weir_input *input, void *bytes, size_t size_bytes, size_t *got_bytes,
                            weir_error *err) {
    stream *state = input->state;
    size_t head_bytes = WEIR_MIN(size_bytes, input->head_bytes - state->head_given_bytes);
    memcpy(bytes, input->head + state->head_given_bytes, head_bytes);
    state->head_given_bytes += head_bytes;
    WEIR_TRY(read_decoded(input, (unsigned char *)bytes + head_bytes, size_bytes - head_bytes,
                          got_bytes, err));
    *got_bytes += head_bytes;
    return WEIR_OK;
}

weir_status weir_input_drain(weir_input *input, weir_error *err) {
    input->state->head_given_bytes = input->head_bytes;
    do WEIR_TRY(refill(input, err));
    while (input->state->zlib.avail_in > 0);
    return WEIR_OK;
}

bool weir_input_can_restart(const weir_input *input) {
    return input->state->seekable || input->state->spool;
}

bool weir_input_is_plain_file(const weir_input *input) {
    const stream *state = input->state;
    return state->seekable && !state->gzip && !state->key && !input->virtual_file &&
           input->bundle.kind == WEIR_BUNDLE_NONE && strcmp(input->path, "-") != 0;
}

void weir_input_rest(weir_input *input) {
    bool is_spent = input->virtual_table && input->virtual_table->once;
    if (input->state && input->state->seekable && !is_spent) weir_input_close(input);
}

void weir_input_close(weir_input *input) {
    if (input->columns) input->close_columns(input->columns);
    input->columns = NULL;
    stream *state = input->state;
    if (!state) return;
    if (state->fd >= 0) close(state->fd);
    if (state->spool) weir_stream_close(state->spool);
    weir_archive_close(&state->archive);
    if (state->bundle) weir_bundle_close(state->bundle);
    free(state->bundle);
    XXH3_freeState(state->hash);
    inflateEnd(&state->zlib);
    free(state);
    input->state = NULL;
}
