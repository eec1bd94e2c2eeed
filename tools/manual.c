/* The man page, in roff. */
#include "tools/commands.h"
#include "tools/generate.h"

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

void cli_print_manual(void) {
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
