#include "pipeline/study/board.h"

#include "base/csv.h"

enum { MOST_COLUMNS = 2 * WEIR_METRIC_COUNT + 5 };

/* The keys of a record that become columns, after the varied names. */
typedef struct columns {
    weir_phrase keys[MOST_COLUMNS];
    int count;
} columns;

int weir_leaders_compare(const void *left, const void *right) {
    const weir_leader *a = left, *b = right;
    return a->cost != b->cost ? (a->cost > b->cost) - (a->cost < b->cost) : a->trial - b->trial;
}

void weir_board_add(weir_board *board, const json_t *record, weir_metric metric) {
    weir_trial_state state = weir_record_state(record);
    board->finished++;
    if (state < WEIR_TRIAL_STATES) board->counts[state]++;
    weir_leader entrant = {weir_json_int_at(record, "trial"), weir_record_cost(record, metric)};
    if (isinf(entrant.cost)) return;
    int at = board->leader_count;
    if (at < WEIR_MOST_LEADERS) board->leader_count++;
    for (; at > 0 && weir_leaders_compare(&entrant, &board->leaders[at - 1]) < 0; at--)
        if (at < WEIR_MOST_LEADERS) board->leaders[at] = board->leaders[at - 1];
    if (at < WEIR_MOST_LEADERS) board->leaders[at] = entrant;
}

static void add_column(columns *list, const char *key, const char *suffix) {
    snprintf(list->keys[list->count++].text, sizeof(weir_phrase), "%.32s%s", key, suffix);
}

static columns list_columns(const weir_space *space) {
    static const char *const figures[] = {WEIR_TRIAL_FIGURES};
    bool classifies = space->data->schema->task == WEIR_TASK_CLASSIFICATION;
    columns list = {0};
    add_column(&list, "state", "");
    for (weir_metric metric = 0; (int)metric < WEIR_METRIC_COUNT; metric++) {
        bool measured = metric == WEIR_METRIC_AUC ? space->base.metric == metric
                                                  : weir_metric_suits(metric, classifies);
        if (!measured) continue;
        add_column(&list, weir_metric_key(metric).text, "");
        if (weir_space_members(space) > 1) add_column(&list, weir_metric_key(metric).text, "_std");
    }
    for (int i = 0; i < WEIR_COUNT(figures); i++) add_column(&list, figures[i], "");
    return list;
}

static void put_value(weir_csv *csv, const json_t *value) {
    weir_phrase room;
    weir_csv_text(csv, value && !json_is_null(value) ? weir_setting_text(value, &room) : "");
}

static void put_row(weir_csv *csv, const weir_space *space, const columns *list,
                    const json_t *record) {
    put_value(csv, json_object_get(record, "trial"));
    for (int i = 0; i < space->dimension_count; i++)
        put_value(csv,
                  json_object_get(json_object_get(record, "settings"), space->dimensions[i].name));
    for (int i = 0; i < list->count; i++)
        put_value(csv, json_object_get(record, list->keys[i].text));
    weir_csv_end_row(csv);
}

static weir_status put_table(weir_board *board, const weir_ledger *ledger, FILE *stream,
                             weir_error *err) {
    const weir_space *space = ledger->space;
    columns list = list_columns(space);
    weir_csv csv = {stream};
    weir_csv_text(&csv, "trial");
    for (int i = 0; i < space->dimension_count; i++) weir_csv_text(&csv, space->dimensions[i].name);
    for (int i = 0; i < list.count; i++) weir_csv_text(&csv, list.keys[i].text);
    weir_csv_end_row(&csv);
    for (int trial = 0; trial < space->trials; trial++) {
        json_t *record = NULL;
        WEIR_TRY(weir_ledger_load(ledger->folder.text, trial, &record, err));
        if (!record) continue;
        weir_board_add(board, record, space->base.metric);
        put_row(&csv, space, &list, record);
        json_decref(record);
    }
    return WEIR_OK;
}

weir_status weir_board_rebuild(weir_board *board, const weir_ledger *ledger, weir_error *err) {
    *board = (weir_board){0};
    weir_draft draft;
    WEIR_TRY(weir_draft_open(&draft, weir_path_of("%s/trials.csv", ledger->folder.text).text, err));
    return weir_draft_close(&draft, put_table(board, ledger, draft.stream, err), err);
}
