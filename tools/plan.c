/* The memory plan, as `train` and `sweep` show it. */
#include "tools/print.h"

#include <stdbool.h>
#include <string.h>

/* `memory` is "host" or "device", as the plan's keys spell it. */
static void print_parts(const json_t *plan, const char *memory, const char *title) {
    double total = cli_number_at(plan, cli_phrase_of("%s_bytes", memory).text);
    double budget = cli_number_at(plan, cli_phrase_of("%s_budget_bytes", memory).text);
    if (!(total > 0)) return;
    printf("\n%s: at most %s, of %s (%s)\n", title, cli_size(total).text, cli_size(budget).text,
           cli_text_at(plan, cli_phrase_of("%s_budget_from", memory).text));
    cli_table table = {.alignment = "lrl"};
    const json_t *parts = json_object_get(plan, "parts");
    for (size_t i = 0; i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        if (strcmp(cli_text_at(part, "memory"), memory) != 0) continue;
        cli_table_add(&table, "%s", cli_text_at(part, "name"));
        cli_table_add(&table, "%s", cli_size(cli_number_at(part, "bytes")).text);
        bool estimated = json_is_true(json_object_get(part, "estimated"));
        cli_table_add(&table, "%s%s", estimated ? "an estimate, " : "",
                      cli_text_at(part, "detail"));
    }
    cli_table_print(&table);
}

void cli_print_plan(const json_t *summary) {
    printf("Device: %s (%s)\n", cli_text_at(summary, "device"),
           cli_text_at(summary, "device_description"));
    const json_t *plan = json_object_get(summary, "plan");
    printf("Threads: %s (%s)\n", cli_count_at(plan, "threads").text,
           cli_text_at(plan, "threads_from"));
    if (cli_number_at(plan, "ranks") > 1)
        printf("Ranks: %s, each with this plan\n", cli_count_at(plan, "ranks").text);
    print_parts(plan, "host", "Host memory");
    print_parts(plan, "device", "GPU memory");
}

cli_phrase cli_peak(const json_t *summary) {
    double planned = cli_number_at(json_object_get(summary, "plan"), "host_bytes");
    return cli_phrase_of("%s, of %s planned",
                         cli_size(cli_number_at(summary, "peak_rss_bytes")).text,
                         cli_size(planned).text);
}
