/* Failures: a stable code, and a message that names the object, the cause and the way out. */
#ifndef WEIR_BASE_ERROR_H
#define WEIR_BASE_ERROR_H

#include "weir.h"

#define WEIR_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define WEIR_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define WEIR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define WEIR_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Passes a failure up. Only for functions that hold nothing which their caller will not release. */
#define WEIR_TRY(call)                                                                             \
    do {                                                                                           \
        weir_status weir_try_status = (call);                                                      \
        if (weir_try_status != WEIR_OK) return weir_try_status;                                    \
    } while (0)

/* Makes an error or a notice fit to be shown. */
void weir_message_tidy(char *message);

WEIR_PRINTF(3) void weir_error_set(weir_error *err, weir_status status, const char *format, ...);
/* Ends the message with ": " and the text of errno. */
WEIR_PRINTF(2) void weir_error_set_errno(weir_error *err, const char *format, ...);
/* Puts what the caller knows, such as a file's name, in front of a callee's message. */
WEIR_PRINTF(2) void weir_error_prefix(weir_error *err, const char *format, ...);
/* The only way to break a line: any other line feed could be part of a name, and is masked. */
WEIR_PRINTF(2) void weir_error_add_line(weir_error *err, const char *format, ...);

/* Some libraries carry on when an allocation or a read fails, or blame their input. To find out,
 * clear errno, call them, and then call one of these. */
bool weir_errno_shows_no_memory(void);
weir_status weir_errno_check_reading(const char *path, weir_error *err);

/* Macros, so that compilers and analysers see that the result is never WEIR_OK. */
#define weir_fail(err, status, ...) (weir_error_set(err, status, __VA_ARGS__), (status))
#define weir_fail_errno(err, ...) (weir_error_set_errno(err, __VA_ARGS__), WEIR_ERR_IO)
#define weir_fail_memory(err)                                                                      \
    weir_fail(err, WEIR_ERR_MEMORY, "the system has no memory left; close other programs")

#endif
