#include "tools/help.h"

#include <string.h>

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

void cli_print_help(const cli_call *cli, const cli_syntax *syntax, const cli_flags *known) {
    printf("%s.\n\nUsage:   weir %s\nExample: weir %s\n", cli->purpose, syntax->usage,
           syntax->example);
    for (const cli_known_flag *at = known->items; at < known->items + known->count; at++) {
        if (at == known->items || strcmp(at->info.group, at[-1].info.group) != 0)
            printf("\n%s:\n", at->info.group);
        print_flag(at);
    }
}
