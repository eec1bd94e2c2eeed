/* The man page and the shells' completions, printed from the tables that parse the arguments. */
#ifndef WEIR_TOOLS_GENERATE_H
#define WEIR_TOOLS_GENERATE_H

void cli_print_manual(void);
void cli_print_bash_completion(void);
void cli_print_zsh_completion(void);

#endif
