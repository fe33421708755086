#include "client/cli/help.h"

#define ABOUT_CLIENT                                                             \
    "CLIENT is a burp client's name. If several servers have one of that name, " \
    "write\nSERVER/CLIENT.\n"
#define ABOUT_N                                                                                 \
    "N is a backup's number, or a date such as 2026-01-31 for the last backup up to\nthen, or " \
    "`latest`, the newest finished backup.\n"

void help_print_overview(void)
{
    puts("Usage: burpmq COMMAND [OPTION]...\n\n"
         "Asks a burpmq broker about burp's clients, backups, logs and files.");
    for (size_t i = 0; i < command_count; i++) {
        const command_t *command = commands[i].command;
        if (commands[i].job)
            printf("\n%s\n", commands[i].job);
        int width = printf("  %s %s", command->name, command->arguments);
        printf("%*s%s\n", MAX(30 - width, 2), "", command->summary);
    }
    fputs("\n" ABOUT_CLIENT ABOUT_N, stdout);
    options_print_help(OPTIONS_TO_ASK | OPTIONS_ALWAYS);
    puts("\nExit codes: 0 done, 1 not found, 2 bad usage, query or configuration,\n"
         "3 no answer or a partial one, 4 denied, 5 the followed backup failed.\n"
         "check uses the exit codes of Nagios.\n\n"
         "`burpmq COMMAND --help` says more, and gives examples.");
}

void help_print_command(const command_t *command)
{
    printf("Usage: burpmq %s %s%s[OPTION]...\n\n%s\n", command->name, command->arguments,
           *command->arguments ? " " : "", command->details);
    if (bytes_start_with(bytes_of(command->arguments), "CLIENT"))
        printf("\n" ABOUT_CLIENT "%s", strstr(command->arguments, "[N") ? ABOUT_N : "");
    puts(strchr(command->examples, '\n') ? "\nExamples:" : "\nExample:");
    for (bytes_t rest = bytes_of(command->examples); rest.size; bytes_skip(&rest, "\n")) {
        bytes_t example = bytes_take_until(&rest, '\n');
        printf("  burpmq %.*s\n", BYTES_ARGS(example));
    }
    options_print_help((command->options | OPTIONS_ALWAYS) & ~WITH(VERSION));
}
