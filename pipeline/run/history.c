#include "pipeline/run/history.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "base/fork.h"

#define LAST_HEADINGS "lr,train_seconds,checksum\n"

/* The checksum of a line's first `bytes`, in decimal so that every column is a plain number. */
static weir_phrase line_ending(const char *heading, const char *line, size_t bytes) {
    uint64_t checksum = XXH3_64bits_withSeed(line, bytes, XXH3_64bits(heading, strlen(heading)));
    return weir_phrase_of(",%" PRIu32 "\n", (uint32_t)checksum);
}

static bool is_sound(const char *heading, const char *line) {
    const char *ending = strrchr(line, ',');
    return ending && strcmp(ending, line_ending(heading, line, ending - line).text) == 0;
}

static weir_status visit_lines(FILE *file, const char *path, int epochs,
                               weir_history_visitor *visit, void *user, weir_error *err) {
    char heading[WEIR_HISTORY_LINE_BYTES], line[WEIR_HISTORY_LINE_BYTES];
    bool has_heading = fgets(heading, sizeof heading, file), sound = !has_heading;
    for (long epoch = 0; has_heading && epoch < epochs && fgets(line, sizeof line, file);) {
        sound = is_sound(heading, line);
        if (!sound) break;
        epoch = strtol(line, NULL, 10);
        if (epoch <= epochs) visit(user, heading, line);
    }
    if (ferror(file)) return weir_fail_errno(err, "cannot read %s", path);
    if (sound) return WEIR_OK;
    return weir_fail(err, WEIR_ERR_DAMAGED,
                     "%s is damaged or was edited; restore it from a copy, or remove it, which "
                     "costs only the curves so far",
                     path);
}

weir_status weir_history_visit(const char *path, int epochs, weir_history_visitor *visit,
                               void *user, weir_error *err) {
    FILE *file = weir_stream_open(path, "rbe");
    if (!file) return errno == ENOENT ? WEIR_OK : weir_fail_errno(err, "cannot open %s", path);
    weir_status status = visit_lines(file, path, epochs, visit, user, err);
    weir_stream_close(file);
    return status;
}

bool weir_history_is_weirs(const char *path) {
    struct stat st;
    char start[WEIR_HISTORY_LINE_BYTES];
    weir_file_peek(path, start, sizeof start);
    return strstr(start, LAST_HEADINGS) || (stat(path, &st) == 0 && st.st_size == 0);
}

static void copy_line(void *stream, const char *heading, const char *line) {
    if (ftell(stream) == 0) fputs(heading, stream);
    fputs(line, stream);
}

weir_status weir_history_open(weir_history *history, const char *path, const char *earlier_path,
                              int epochs, weir_error *err) {
    *history = (weir_history){.path = strdup(path)};
    if (!history->path) return weir_fail_memory(err);
    /* Always a new file: a process that lost the lease may still have the earlier one open. */
    if (epochs > 0) {
        weir_draft draft;
        WEIR_TRY(weir_draft_open(&draft, path, err));
        weir_status status = weir_history_visit(earlier_path, epochs, copy_line, draft.stream, err);
        WEIR_TRY(weir_draft_close(&draft, status, err));
    } else {
        WEIR_TRY(weir_file_remove(path, err));
    }
    history->stream = weir_stream_open(path, epochs > 0 ? "r+be" : "wbe");
    if (history->stream && fseek(history->stream, 0, SEEK_END) == 0) return WEIR_OK;
    return weir_fail_errno(err, "cannot write %s", path);
}

static void add_cell(char *line, const char *prefix, const char *text) {
    size_t length = strlen(line);
    snprintf(line + length, WEIR_HISTORY_LINE_BYTES - length, ",%s%s", prefix, text);
}

weir_status weir_history_add(weir_history *history, const weir_epoch *epoch, double train_seconds,
                             weir_error *err) {
    char heading[WEIR_HISTORY_LINE_BYTES] = "epoch,loss", line[WEIR_HISTORY_LINE_BYTES];
    snprintf(line, sizeof line, "%d,%s", epoch->number, weir_double_text(epoch->loss).text);
    for (int metric = 0; metric < WEIR_METRIC_COUNT; metric++) {
        if (isnan(epoch->val.of[metric])) continue;
        add_cell(heading, "val_", weir_metric_name(metric).text);
        add_cell(line, "", weir_double_text(epoch->val.of[metric]).text);
    }
    add_cell(heading, "", LAST_HEADINGS);
    add_cell(line, "", weir_float_text((float)epoch->rate).text);
    add_cell(line, "", weir_double_text(round(train_seconds * 1e3) / 1e3).text);
    FILE *stream = history->stream;
    fprintf(stream, "%s%s%s", ftell(stream) == 0 ? heading : "", line,
            line_ending(heading, line, strlen(line)).text);
    if (fflush(stream) == 0 && !ferror(stream)) return WEIR_OK;
    return weir_fail_errno(err, "cannot write %s", history->path);
}

void weir_history_close(weir_history *history) {
    if (history->stream) weir_stream_close(history->stream);
    free(history->path);
    *history = (weir_history){0};
}
