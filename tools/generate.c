#include "tools/generate.h"

#include <string.h>

#include "tools/cli.h"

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
    void (*print)(void) = strcmp(kind, "man") == 0    ? cli_print_manual
                          : strcmp(kind, "bash") == 0 ? cli_print_bash_completion
                          : strcmp(kind, "zsh") == 0  ? cli_print_zsh_completion
                                                      : NULL;
    if (!print) return cli_fail(err, WEIR_ERR_USAGE, "it makes man, bash or zsh, not '%s'", kind);
    print();
    return WEIR_OK;
}
