#include "base/context.h"

#include <stdarg.h>

#include "base/host.h"

#define AT(field) .at = offsetof(weir_context, field)

static const weir_option rows[] = {
    {{"mem", "SIZE", NULL, "limits",
      "ceiling on memory, such as 512M or 2G (default: the least of RAM and the job's limits)"},
     WEIR_OPTION_SIZE,
     AT(budget_bytes),
     .min = 1},
    {{"threads", "N", NULL, "limits", "cores to use (default: all that this process may)"},
     WEIR_OPTION_INT,
     AT(threads),
     .min = 1,
     .max = 1024},
    {{"device", "auto|cpu|cuda[:N]", "auto", "device", "where the model runs"},
     WEIR_OPTION_TEXT,
     AT(device)},
    {{"gpu-mem", "SIZE", NULL, "device", "ceiling on GPU memory (default: the card's size)"},
     WEIR_OPTION_SIZE,
     AT(device_budget_bytes),
     .min = 1},
    {{"precision", "fp32|tf32", "fp32", "device", "of matrix products on a GPU"},
     WEIR_OPTION_CHOICE,
     AT(precision)},
};

const weir_option_table weir_context_table = {rows, WEIR_COUNT(rows), sizeof(weir_context)};

void weir_notice(const weir_context *context, const char *format, ...) {
    if (!context->notice) return;
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    weir_message_tidy(message);
    context->notice(context->user, message);
}

weir_status weir_progress_report(const weir_context *context, weir_progress progress,
                                 weir_error *err) {
    if (!context->progress) return WEIR_OK;
    progress.resident_bytes = (int64_t)weir_host_resident_bytes();
    if (context->progress(context->user, &progress)) return WEIR_OK;
    return weir_fail(err, WEIR_STOPPED, "stopped on request");
}

bool weir_progress_due(double *last_seconds) {
    double now = weir_host_seconds();
    if (now - *last_seconds < 0.1) return false;
    *last_seconds = now;
    return true;
}
