#include "api/destination.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>

weir_status weir_destination_check(const char *path, const char *glob, const char *noun,
                                   const char *suffix, weir_error *err) {
    struct stat st;
    bool holds_data = stat(path, &st) == 0 && S_ISREG(st.st_mode) && st.st_size > 0;
    if (!holds_data || fnmatch(glob, path, FNM_EXTMATCH | FNM_CASEFOLD) == 0) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_EXISTS,
                     "%s exists and is not %s; name a new file, or one that ends in %s", path, noun,
                     suffix);
}

weir_status weir_destination_open(weir_destination *self, const char *path, FILE *stream,
                                  weir_error *err) {
    *self = (weir_destination){stream, path};
    if (!path)
        return stream ? WEIR_OK
                      : weir_fail(err, WEIR_ERR_USAGE, "give a file or a stream to write");
    struct stat st;
    char target[PATH_MAX];
    bool exists = stat(path, &st) == 0;
    if (exists && !(S_ISREG(st.st_mode) && realpath(path, target))) {
        self->stream = self->in_place = fopen(path, "wbe");
        return self->stream ? WEIR_OK : weir_fail_errno(err, "cannot write %s", path);
    }
    WEIR_TRY(weir_draft_open(&self->draft, exists ? target : path, err));
    self->stream = self->draft.stream;
    return WEIR_OK;
}

weir_status weir_destination_close(weir_destination *self, weir_status status, weir_error *err) {
    if (self->in_place && fclose(self->in_place) != 0 && status == WEIR_OK)
        status = weir_fail_errno(err, "cannot write %s", self->path);
    return weir_draft_close(&self->draft, status, err);
}
