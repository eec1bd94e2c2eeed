#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/detour.h"
#include "base/text.h"

void weir_message_tidy(char *message) {
    weir_detours_remove(message);
    weir_text_make_printable(message);
}

/* `text` has been tidied. It may be cut in the middle of a character. */
static void append(weir_error *err, const char *text) {
    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof err->message - used, "%s", text);
    weir_utf8_repair(err->message);
}

__attribute__((format(printf, 2, 0))) static void compose(weir_error *err, const char *format,
                                                          va_list args) {
    vsnprintf(err->message, sizeof err->message, format, args);
    weir_message_tidy(err->message);
}

void weir_error_set(weir_error *err, weir_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    compose(err, format, args);
    va_end(args);
    err->status = status;
}

void weir_error_set_errno(weir_error *err, const char *format, ...) {
    const char *cause = strerror(errno);
    va_list args;
    va_start(args, format);
    compose(err, format, args);
    va_end(args);
    append(err, ": ");
    append(err, cause);
    err->status = WEIR_ERR_IO;
}

void weir_error_prefix(weir_error *err, const char *format, ...) {
    weir_error inner = *err;
    va_list args;
    va_start(args, format);
    compose(err, format, args);
    va_end(args);
    append(err, inner.message);
}

void weir_error_add_line(weir_error *err, const char *format, ...) {
    weir_error line;
    va_list args;
    va_start(args, format);
    compose(&line, format, args);
    va_end(args);
    append(err, "\n");
    append(err, line.message);
}

/* Under `ulimit -v`, a thread that glibc can give no heap of its own sets errno at every
 * allocation, even one that succeeds. A trial allocation tells that from a failure. */
bool weir_errno_shows_no_memory(void) {
    enum { UNCACHED_BYTES = 4096 };
    if (errno != ENOMEM) return false;
    void *(*volatile allocate)(size_t) = malloc; /* Compilers assume that it leaves errno alone. */
    errno = 0;
    void *trial = allocate(UNCACHED_BYTES);
    bool failed = !trial || errno != ENOMEM;
    free(trial);
    errno = failed ? ENOMEM : 0;
    return failed;
}

weir_status weir_errno_check_reading(const char *path, weir_error *err) {
    if (weir_errno_shows_no_memory()) return weir_fail_memory(err);
    bool unread = errno == EIO || errno == ESTALE || errno == EMFILE || errno == ENFILE;
    return unread ? weir_fail_errno(err, "cannot read %s", path) : WEIR_OK;
}
