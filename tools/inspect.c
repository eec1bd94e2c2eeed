#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/print.h"

/* A JSON string is also a Python one, and so are the escapes that keep it safe to show. */
static void print_with_h5py_line(const json_t *summary) {
    const char *path = cli_text_at(summary, "path");
    const json_t *shard = json_array_get(json_object_get(summary, "shards"), 0);
    struct stat facts;
    bool is_folder = stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
    json_t *file =
        is_folder ? json_sprintf("%s/%s", path, cli_text_at(shard, "file")) : json_string(path);
    char *quoted = shard ? json_dumps(file, JSON_ENCODE_ANY) : NULL;
    json_t *line = quoted ? json_sprintf("x = h5py.File(%s)[\"x\"][:]", quoted) : NULL;
    cli_print_dataset(summary);
    if (line) {
        printf("\nTo read a shard in Python, after `pip install h5py hdf5plugin`:\n"
               "  import h5py, hdf5plugin; ");
        cli_print_json(json_string_value(line));
        puts("Values are as stored: categories as codes, and numbers before any scale or offset.");
    }
    json_decref(line);
    free(quoted);
    json_decref(file);
}

/* Only a label that its caption does not show whole needs a key. */
static void print_sheet(const json_t *summary) {
    const json_t *sheet = json_object_get(summary, "sheet"),
                 *tiles = json_object_get(sheet, "tiles");
    const char *last = "";
    cli_table table = {.alignment = "ll"};
    cli_print_dataset(summary);
    printf("\nDrew %zu image%s on the sheet.\n", json_array_size(tiles),
           json_array_size(tiles) == 1 ? "" : "s");
    for (size_t i = 0; i < json_array_size(tiles); i++) {
        const char *label = cli_text_at(json_array_get(tiles, i), "label");
        const char *caption = cli_text_at(json_array_get(tiles, i), "caption");
        if (*caption != '#' || strcmp(caption, label) == 0 || strcmp(label, last) == 0 || !*label)
            continue;
        cli_table_add(&table, "%s", caption);
        cli_table_add(&table, "%s", last = label);
    }
    cli_table_print(&table);
}

static weir_status check_all(const cli_call *cli, void *dataset, weir_error *err) {
    return weir_dataset_verify(dataset, &cli->context, err);
}

weir_status cli_inspect(cli_call *cli, weir_error *err) {
    const char *verify = NULL, *head = "5", *sheet = NULL;
    const cli_syntax syntax = {
        .usage = "inspect DATASET|SHARD [FLAGS]",
        .example = "inspect houses --verify --head 10",
        .least_operands = 1,
        .most_operands = 1,
        .flags = {{"verify", 0, NULL, "check every byte and decode every chunk", &verify},
                  {"head", 0, "N", "rows to show (default: 5)", &head},
                  {"sheet", 0, "FILE.png", "draw labelled samples of the images", &sheet}},
        .takes_limits = true,
    };
    weir_dataset *dataset = NULL;
    weir_summary *summary = NULL;
    int head_rows = 0;
    weir_status status = cli_parse(cli, &syntax, err);
    if (status == WEIR_OK && !cli_parse_count(head, 0, INT_MAX, &head_rows))
        status = cli_fail(err, WEIR_ERR_USAGE, "--head takes a number of rows, such as 10");
    if (status == WEIR_OK) status = weir_dataset_open(&dataset, cli->operands[0], err);
    if (status == WEIR_OK)
        status = sheet ? weir_dataset_sheet(dataset, sheet, head_rows, &cli->context, &summary, err)
                       : weir_dataset_describe(dataset, head_rows, &summary, err);
    /* Verifying comes last, so that the budget which it names covers the whole command. */
    if (status == WEIR_OK)
        status = cli_show_after(cli, summary, sheet ? print_sheet : print_with_h5py_line,
                                (cli_step){verify ? check_all : NULL, dataset}, err);
    if (status == WEIR_OK && verify && !cli->json)
        puts("\nVerified: every byte matches its checksum, and every chunk decodes.");
    weir_dataset_close(dataset);
    return status;
}
