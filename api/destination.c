#include "api/destination.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fork.h"
#include "pipeline/study/folder.h"
#include "store/writer.h"

enum { DEEPEST_FILE = 3 }; /* As in best/fold-0/history.csv. */

weir_status weir_destination_check(const char *path, const char *glob, const char *noun,
                                   const char *suffix, weir_error *err) {
    struct stat st;
    bool holds_data = stat(path, &st) == 0 && S_ISREG(st.st_mode) && st.st_size > 0;
    if (!holds_data || fnmatch(glob, path, FNM_EXTMATCH | FNM_CASEFOLD) == 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_EXISTS,
                     "%s exists and is not %s; name a new file, or one that ends in %s", path, noun,
                     suffix);
}

/* A stream has a path too, if it is a file's. */
static weir_path path_of(const char *path, FILE *stream) {
    if (path) return weir_path_of("%s", path);
    return weir_path_of("/proc/self/fd/%d", stream ? fileno(stream) : -1);
}

/* A pipe does not say which file it comes from, so its first bytes are compared with the file's.
 * They stay in the pipe. One shared line shows that the file holds rows to predict from. */
static bool is_piped_in(const char *path) {
    char piped[4096], stored[sizeof piped + 1];
    int copy[2];
    if (pipe2(copy, O_CLOEXEC) != 0) return false;
    ssize_t bytes = tee(STDIN_FILENO, copy[1], sizeof piped, 0);
    if (bytes > 0) bytes = read(copy[0], piped, bytes);
    close(copy[0]);
    close(copy[1]);
    weir_file_peek(path, stored, sizeof stored);
    return bytes > 0 && strlen(stored) >= (size_t)bytes && memcmp(piped, stored, bytes) == 0 &&
           (bytes == sizeof piped || memchr(piped, '\n', bytes));
}

weir_status weir_destination_check_input(const char *path, FILE *stream, const char *input,
                                         weir_error *err) {
    weir_path output = path_of(path, stream);
    struct stat to, from, standard;
    bool has_standard = fstat(STDIN_FILENO, &standard) == 0;
    if (!input || stat(output.text, &to) != 0 || !S_ISREG(to.st_mode) ||
        (strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &from) : stat(input, &from)) != 0)
        return WEIR_OK;
    bool is_piped = S_ISFIFO(from.st_mode) && has_standard && weir_file_is_same(&from, &standard);
    if (!weir_file_is_same(&to, &from) && !(is_piped && path && is_piped_in(path))) return WEIR_OK;
    if (!path)
        return weir_fail(err, WEIR_ERR_USAGE,
                         "the output is redirected to the input; choose another file");
    return weir_fail(err, WEIR_ERR_USAGE, "-o %s would replace the input; choose another file",
                     path);
}

/* The kind of result, finished or not, that `folder` is and that has a file called `name`. */
static weir_status find_owner(const char *folder, const char *name, const weir_output_kind **owner,
                              weir_error *err) {
    const weir_output_kind *const kinds[] = {&weir_dataset_output, &weir_run_output,
                                             &weir_study_output, &weir_best_output};
    bool is_work = fnmatch("*.partial", folder, 0) == 0;
    for (int i = 0; i < WEIR_COUNT(kinds) && !*owner; i++) {
        bool is_own = false;
        WEIR_TRY(weir_output_files_match(kinds[i], name, &is_own, err));
        weir_path marker = weir_path_of("%s/%s", folder, kinds[i]->marker);
        if (is_own && (is_work || weir_json_looks_sealed(marker.text))) *owner = kinds[i];
    }
    return WEIR_OK;
}

/* A report is the one file there that is made by these calls. */
static weir_status check_unowned(const char *path, weir_error *err) {
    weir_path real, folder;
    if (!realpath(path, real.text)) {
        if (!realpath(weir_path_parent(path).text, folder.text)) return WEIR_OK;
        real = weir_path_of("%s/%s", folder.text, basename(path));
    }
    if (strcmp(basename(real.text), WEIR_REPORT_FILE) == 0) return WEIR_OK;
    const weir_output_kind *owner = NULL;
    folder = real;
    for (int depth = 0; depth < DEEPEST_FILE && !owner; depth++) {
        folder = weir_path_parent(folder.text);
        WEIR_TRY(find_owner(folder.text, real.text + strlen(folder.text) + 1, &owner, err));
    }
    if (!owner) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_USAGE, "%s is part of a %s; choose another file", real.text,
                     owner->noun);
}

weir_status weir_destination_open(weir_destination *self, const char *path, FILE *stream,
                                  weir_error *err) {
    *self = (weir_destination){stream, path};
    WEIR_TRY(check_unowned(path_of(path, stream).text, err));
    if (!path)
        return stream ? WEIR_OK
                      : weir_fail(err, WEIR_ERR_USAGE, "give a file or a stream to write");
    struct stat st;
    char target[PATH_MAX];
    bool exists = stat(path, &st) == 0;
    if (exists && !(S_ISREG(st.st_mode) && realpath(path, target))) {
        self->stream = self->in_place = weir_stream_open(path, "wbe");
        return self->stream ? WEIR_OK : weir_fail_errno(err, "cannot write %s", path);
    }
    WEIR_TRY(weir_draft_open(&self->draft, exists ? target : path, err));
    self->stream = self->draft.stream;
    return WEIR_OK;
}

weir_status weir_destination_close(weir_destination *self, weir_status status, weir_error *err) {
    if (self->in_place && weir_stream_close(self->in_place) != 0 && status == WEIR_OK)
        status = weir_fail_errno(err, "cannot write %s", self->path);
    return weir_draft_close(&self->draft, status, err);
}
