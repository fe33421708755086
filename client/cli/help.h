/* What --help prints. The man page and the shell's completion are made from it too. */
#pragma once

#include "client/cli/command.h"

void help_print_overview(void);
void help_print_command(const command_t *command);
