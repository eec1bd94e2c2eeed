/* Completion for bash and zsh: subcommands, their flags, a flag's choices, and otherwise files. */
#include <string.h>

#include "tools/commands.h"
#include "tools/generate.h"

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

void cli_print_bash_completion(void) {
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

void cli_print_zsh_completion(void) {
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
