/* The man page and the shells' completions, printed from the tables that parse the arguments. */
#include <string.h>

#include "tools/cli.h"

/* The man page, in roff. */

/* Hyphens and quotes are asked for by name, so that what is copied from the page can be typed. */
static void put_text(const char *text) {
    fputs("\\&", stdout);
    for (; *text; text++) {
        switch (*text) {
        case '-': fputs("\\-", stdout); break;
        case '\\': fputs("\\e", stdout); break;
        case '\'': fputs("\\(aq", stdout); break;
        case '`': fputs("\\(ga", stdout); break;
        default: putchar(*text);
        }
    }
}

static void put_between(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    put_text(text);
    fputs(after, stdout);
}

static void put_flag(const cli_known_flag *flag) {
    const weir_option_info *info = &flag->info;
    puts(".TP");
    if (flag->letter) printf("\\fB\\-%c\\fR, ", flag->letter);
    put_between("\\fB\\-\\-", info->name, "\\fR");
    if (info->value_name) put_between(" \\fI", info->value_name, "\\fR");
    put_between("\n", info->help, "");
    if (info->preset) put_between(" (default: ", info->preset, ")");
    putchar('\n');
}

static void put_command(const cli_call *cli, const cli_syntax *syntax, const cli_flags *known) {
    put_between(".SS weir ", cli->command, "\n");
    put_between("", cli->purpose, ".\n");
    put_between(".PP\n\\fBweir ", syntax->usage, "\\fR\n");
    put_between(".PP\nExample: weir ", syntax->example, "\n");
    for (int i = 0; i < known->count; i++) put_flag(&known->items[i]);
}

static void print_manual(void) {
    printf(".TH WEIR 1 \"\" \"weir %s\" \"User Commands\"\n.nh\n.ad l\n", weir_version());
    puts(".SH NAME\n"
         "weir \\- " CLI_TAGLINE "\n"
         ".SH SYNOPSIS\n"
         "\\fBweir\\fR \\fICOMMAND\\fR [\\fIARGUMENTS\\fR]\n"
         ".br\n"
         "\\fBweir \\-\\-help\\fR | \\fB\\-\\-version\\fR\n"
         ".SH DESCRIPTION\n"
         "weir turns tables, images and arrays into datasets, trains on them within a peak of\n"
         "memory that it states beforehand, and puts the models to use.\n"
         "Results go to stdout, and progress, notices and errors to stderr.\n"
         ".SH COMMANDS");
    cli_commands_describe(put_command);
    printf(
        ".SH EXIT STATUS\n"
        ".TP\n0\nDone.\n"
        ".TP\n%d\nBad input, a failure to read or write, a missing or failed GPU, or divergence.\n"
        ".TP\n%d\nWrong usage.\n"
        ".TP\n%d\nIt does not fit the budget, or the memory that is free.\n"
        ".TP\n%d\nA training or sweep was stopped by a signal, with its state saved; the same "
        "command resumes.\n",
        EXIT_BAD_INPUT, EXIT_USAGE, EXIT_OVER_BUDGET, EXIT_RESUMABLE);
}

/* Completion for bash and zsh: subcommands, their flags, a flag's choices, and otherwise files. */

typedef struct choices {
    char words[256]; /* Each behind a space. */
} choices;

/* What can be typed as it stands: of "auto|cpu|cuda[:N]" three words, and of "WxH|N" none. */
static choices choices_of(const weir_option_info *info) {
    choices found = {""};
    if (!info->value_name || !strchr(info->value_name, '|')) return found;
    for (const char *at = info->value_name; *at; at += *at == '|') {
        size_t length = strspn(at, "abcdefghijklmnopqrstuvwxyz0123456789");
        size_t used = strlen(found.words);
        if (length > 0 && length == strcspn(at, "|["))
            snprintf(found.words + used, sizeof found.words - used, " %.*s", (int)length, at);
        at += strcspn(at, "|");
    }
    return found;
}

static void put_bash_command(const cli_call *cli, const cli_syntax *syntax,
                             const cli_flags *known) {
    (void)syntax;
    const cli_known_flag *end = known->items + known->count;
    for (const cli_known_flag *at = known->items; at < end; at++) {
        choices offered = choices_of(&at->info);
        if (*offered.words)
            printf("    '%s --%s '*) words='%s' ;;\n", cli->command, at->info.name,
                   offered.words + 1);
    }
    printf("    '%s '*' -'*) words='", cli->command);
    for (const cli_known_flag *at = known->items; at < end; at++)
        printf("%s--%s", at > known->items ? " " : "", at->info.name);
    puts("' ;;");
}

static void print_bash_completion(void) {
    puts("# Completion of weir for bash, from `weir generate bash`.\n"
         "_weir() {\n"
         "    local command=${COMP_WORDS[1]} before=$3 word=$2 words=''\n"
         "    ((COMP_CWORD > 1)) || command=''\n"
         "    [[ $before != = ]] || before=${COMP_WORDS[COMP_CWORD - 2]}\n"
         "    case \"$command $before $word\" in");
    fputs("    ' '*) words='--help --version", stdout);
    for (const cli_command *at = cli_commands; at->name; at++) printf(" %s", at->name);
    puts("' ;;");
    cli_commands_describe(put_bash_command);
    puts("    esac\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
         "}\n"
         "complete -o default -F _weir weir");
}

/* Within single quotes, and within a field of a specification. */
static void put_zsh_text(const char *text) {
    for (; *text; text++) {
        if (strchr("[]:\\", *text)) putchar('\\');
        if (*text == '\'') fputs("'\\'", stdout);
        putchar(*text);
    }
}

/* Any flag may come again: a list grows, and another takes its last value. */
static void put_zsh_flag(const char *dashes, const char *name, const weir_option_info *info) {
    bool joins = info->value_name && dashes[1];
    printf("            '*%s%s%s[", dashes, name, joins ? "=" : "");
    put_zsh_text(info->help);
    putchar(']');
    if (info->value_name) {
        choices offered = choices_of(info);
        putchar(':');
        put_zsh_text(info->value_name);
        printf(*offered.words ? ":(%s)" : ":_files", offered.words + 1);
    }
    puts("' \\");
}

static void put_zsh_command(const cli_call *cli, const cli_syntax *syntax, const cli_flags *known) {
    printf("    %s)\n        _arguments -S \\\n", cli->command);
    for (const cli_known_flag *at = known->items; at < known->items + known->count; at++) {
        put_zsh_flag("--", at->info.name, &at->info);
        if (at->letter) put_zsh_flag("-", (char[]){at->letter, '\0'}, &at->info);
    }
    printf("            %s;;\n", syntax->most_operands > 0 ? "'*:file:_files' " : "");
}

static void print_zsh_completion(void) {
    puts("#compdef weir\n"
         "# Completion of weir for zsh, from `weir generate zsh`.\n"
         "_weir() {\n"
         "    local -a subcommands=(");
    for (const cli_command *at = cli_commands; at->name; at++) {
        printf("        '%s:", at->name);
        put_zsh_text(at->purpose);
        puts("'");
    }
    puts("    )\n"
         "    if ((CURRENT == 2)); then\n"
         "        _describe command subcommands\n"
         "        return\n"
         "    fi\n"
         "    shift words\n"
         "    ((CURRENT--))\n"
         "    case $words[1] in");
    cli_commands_describe(put_zsh_command);
    puts("    esac\n"
         "}\n"
         "if [[ $zsh_eval_context[-1] == loadautofunc ]]; then\n"
         "    _weir \"$@\"\n"
         "else\n"
         "    compdef _weir weir\n"
         "fi");
}

weir_status cli_generate(cli_call *cli, weir_error *err) {
    const cli_syntax syntax = {
        .usage = "generate man|bash|zsh",
        .example = "generate man | man -l -",
        .least_operands = 1,
        .most_operands = 1,
    };
    weir_status status = cli_parse(cli, &syntax, err);
    if (status != WEIR_OK) return status;
    if (cli->json) return cli_fail(err, WEIR_ERR_USAGE, "there is no JSON form; leave --json out");
    const char *kind = cli->operands[0];
    void (*print)(void) = strcmp(kind, "man") == 0    ? print_manual
                          : strcmp(kind, "bash") == 0 ? print_bash_completion
                          : strcmp(kind, "zsh") == 0  ? print_zsh_completion
                                                      : NULL;
    if (!print) return cli_fail(err, WEIR_ERR_USAGE, "it makes man, bash or zsh, not '%s'", kind);
    print();
    return WEIR_OK;
}
