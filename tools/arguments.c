/* A subcommand's arguments. Flags are never abbreviated, so that adding one cannot
 * change what an existing script means. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "tools/cli.h"
#include "tools/progress.h"

/* A subcommand's --help. */

enum { HELP_INDENT = 28, HELP_WIDTH = 100 };

static void print_wrapped(const char *text, int column) {
    for (; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column + 1 + length > HELP_WIDTH) column = printf("\n") - 1;
        column +=
            printf("%*s%.*s", column < HELP_INDENT ? HELP_INDENT - column : 1, "", length, text);
        text += length;
    }
    putchar('\n');
}

static void print_flag(const cli_known_flag *flag) {
    const weir_option_info *info = &flag->info;
    int column = flag->letter ? printf("  -%c, ", flag->letter) : printf("  ");
    column += printf("--%s", info->name);
    if (info->value_name) column += printf(" %s", info->value_name);
    char help[512];
    snprintf(help, sizeof help, info->preset ? "%s (default: %s)" : "%s", info->help, info->preset);
    print_wrapped(help, column < HELP_INDENT - 1 ? column : HELP_WIDTH);
}

static void print_help(const cli_call *cli, const cli_syntax *syntax, const cli_flags *known) {
    printf("%s.\n\nUsage:   weir %s\nExample: weir %s\n", cli->purpose, syntax->usage,
           syntax->example);
    for (const cli_known_flag *at = known->items; at < known->items + known->count; at++) {
        if (at == known->items || strcmp(at->info.group, at[-1].info.group) != 0)
            printf("\n%s:\n", at->info.group);
        print_flag(at);
    }
}

static void add(cli_flags *known, cli_known_flag flag) {
    assert(known->count < CLI_MOST_FLAGS);
    known->items[known->count++] = flag;
}

static void add_own(cli_flags *known, const cli_flag *own, const char *group) {
    for (; own->name; own++) {
        weir_option_info info = {own->name, own->value_name, NULL, group, own->help};
        add(known, (cli_known_flag){info, own->letter, .value = own->value});
    }
}

static bool is_known(const cli_flags *known, const char *name) {
    for (int i = 0; i < known->count; i++)
        if (strcmp(known->items[i].info.name, name) == 0) return true;
    return false;
}

/* All of `options`, or only one group of them. Of two flags with one name, the first stands. */
static void add_library(cli_flags *known, weir_options *options, const char *group) {
    const weir_option_info *info = NULL;
    for (int i = 0; (info = weir_options_at(options, i)); i++)
        if ((!group || strcmp(info->group, group) == 0) && !is_known(known, info->name))
            add(known, (cli_known_flag){*info, .options = options});
}

/* Edits that turn one short word into the other. */
static size_t distance(const char *typed, size_t length, const char *name) {
    size_t row[32];
    if (length >= sizeof row / sizeof *row) return SIZE_MAX;
    for (size_t i = 0; i <= length; i++) row[i] = i;
    for (; *name; name++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replace = diagonal + (typed[i - 1] != *name);
            size_t insert = (row[i] < row[i - 1] ? row[i] : row[i - 1]) + 1;
            diagonal = row[i];
            row[i] = replace < insert ? replace : insert;
        }
    }
    return row[length];
}

static weir_status refuse_flag(const cli_call *cli, const cli_flags *known, const char *word,
                               weir_error *err) {
    int typed_length = (int)strcspn(word, "=");
    const char *typed = word + strspn(word, "-"), *nearest = NULL;
    size_t length = strcspn(typed, "="), least = length > 3 ? 3 : 1;
    for (const cli_known_flag *at = known->items; at < known->items + known->count; at++) {
        size_t edits = distance(typed, length, at->info.name);
        if (edits >= least) continue;
        least = edits;
        nearest = at->info.name;
    }
    if (nearest)
        return cli_fail(err, WEIR_ERR_USAGE, "there is no flag %.*s; did you mean --%s?",
                        typed_length, word, nearest);
    return cli_fail(err, WEIR_ERR_USAGE, "there is no flag %.*s; `weir %s --help` lists them",
                    typed_length, word, cli->command);
}

/* Finds the flag that `word` names, and the value written into the word itself, if any. */
static const cli_known_flag *find(const cli_flags *known, const char *word, const char **value) {
    bool is_long = word[1] == '-';
    size_t length = strcspn(word + 2, "=");
    for (const cli_known_flag *at = known->items; at < known->items + known->count; at++) {
        const char *name = at->info.name;
        if (is_long && strlen(name) == length && strncmp(word + 2, name, length) == 0) {
            *value = word[2 + length] ? word + 3 + length : NULL;
            return at;
        }
        if (!is_long && word[1] == at->letter && word[2] == '\0') return at;
    }
    return NULL;
}

/* Takes the flag at argv[*at], and moves on to its value if that is the next word. */
static weir_status take_flag(const cli_call *cli, const cli_flags *known, int *at, cli_given *given,
                             weir_error *err) {
    const char *word = cli->argv[*at], *value = NULL;
    const cli_known_flag *flag = find(known, word, &value);
    if (!flag) return refuse_flag(cli, known, word, err);
    const weir_option_info *info = &flag->info;
    if (info->value_name && !value) {
        if (*at + 1 == cli->argc || strncmp(cli->argv[*at + 1], "--", 2) == 0)
            return cli_fail(err, WEIR_ERR_USAGE, "%s needs a value: %s", word, info->value_name);
        value = cli->argv[++*at];
    }
    *given = (cli_given){info->name, value};
    if (value && !info->value_name)
        return cli_fail(err, WEIR_ERR_USAGE, "--%s takes no value", info->name);
    if (flag->options) return weir_options_set(flag->options, info->name, value, err);
    *flag->value = value ? value : "";
    return WEIR_OK;
}

/* Operands are gathered at the front of argv, behind the words still to be read. */
static weir_status take_words(cli_call *cli, const cli_flags *known, weir_error *err) {
    bool only_operands = false;
    cli->operands = (const char **)cli->argv;
    cli_given *given = cli->given = calloc((size_t)cli->argc + 1, sizeof *given);
    if (!given) return cli_fail_memory(err);
    for (int at = 0; at < cli->argc; at++) {
        const char *word = cli->argv[at];
        if (only_operands || word[0] != '-' || word[1] == '\0')
            cli->operands[cli->operand_count++] = word;
        else if (strcmp(word, "--") == 0)
            only_operands = true;
        else if (take_flag(cli, known, &at, given++, err) != WEIR_OK)
            return err->status;
    }
    return WEIR_OK;
}

bool cli_parse_count(const char *text, int least, int most, int *count) {
    char *end = NULL;
    long value = strtol(text, &end, 10);
    *count = (int)value;
    return end > text && !*end && value >= least && value <= most;
}

weir_status cli_parse(cli_call *cli, const cli_syntax *syntax, weir_error *err) {
    const char *json = NULL, *quiet = NULL, *help = NULL;
    const cli_flag common[] = {
        {"json", 0, NULL, "print the result as one JSON object", &json},
        {"quiet", 'q', NULL, "print no progress and no notices", &quiet},
        {"help", 'h', NULL, "print this", &help},
        {0},
    };
    cli->context = weir_context_defaults();
    cli->context.owns_process = true;

    cli_flags known = {0};
    add_own(&known, syntax->flags, cli->command);
    for (weir_options *const *options = syntax->options; *options; options++)
        add_library(&known, *options, NULL);
    if (syntax->takes_device) add_library(&known, &cli->context.header, "device");
    if (syntax->takes_limits) add_library(&known, &cli->context.header, "limits");
    add_own(&known, common, "messages");
    if (cli->describe) {
        cli->describe(cli, syntax, &known);
        return WEIR_STOPPED;
    }

    weir_status status = take_words(cli, &known, err);
    if (help) {
        print_help(cli, syntax, &known);
        exit(EXIT_SUCCESS);
    }
    if (status != WEIR_OK) return status;
    if (cli->operand_count < syntax->least_operands)
        return cli_fail(err, WEIR_ERR_USAGE, "something is missing; usage: weir %s", syntax->usage);
    if (cli->operand_count > syntax->most_operands)
        return cli_fail(err, WEIR_ERR_USAGE, "'%s' is one argument too many; usage: weir %s",
                        cli->operands[syntax->most_operands], syntax->usage);
    cli->json = json != NULL;
    cli->quiet = quiet != NULL;
    cli_progress_attach(&cli->context, cli->quiet);
    return WEIR_OK;
}
