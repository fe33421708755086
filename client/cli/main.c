/* burpmq: the table of commands, their help, and the checks that come before any of them runs. */
#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

#include "base/runtime/text.h"
#include "client/cli/command.h"
#include "client/cli/setup.h"

static const command_t *const commands[] = {
    &command_clients,  &command_check,    &command_events, &command_report,  &command_backups,
    &command_log,      &command_ls,       &command_find,   &command_history, &command_diff,
    &command_du,       &command_get,      &command_cat,    &command_query,   &command_status,
    &command_top,      &command_exporter, &command_doctor, &command_key_add, &command_key_revoke,
    &command_key_list,
};

static void print_overview(void)
{
    puts("Usage: burpmq COMMAND [OPTION]...\n\n"
         "Asks a burpmq broker about burp's clients, backups, logs and files.\n\nCommands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        int width = printf("  %s %s", commands[i]->name, commands[i]->arguments);
        printf("%*s%s\n", MAX(26 - width, 1), "", commands[i]->summary);
    }
    options_print_help(OPTIONS_TO_ASK | OPTIONS_ALWAYS);
    puts("\nExit codes: 0 done, 1 not found, 2 bad usage, query or configuration,\n"
         "3 no answer or a partial one, 4 denied, 5 the followed backup failed.\n"
         "check has Nagios's.\n\n"
         "`burpmq COMMAND --help` says more.");
}

static void print_help(const command_t *command)
{
    printf("Usage: burpmq %s %s%s[OPTION]...\n\n%s\n", command->name, command->arguments,
           *command->arguments ? " " : "", command->details);
    options_print_help((command->options | OPTIONS_ALWAYS) & ~WITH(VERSION));
}

/* Finds the command that the first words name, and removes them. */
static const command_t *take_command(options_t *options)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        const command_t *command = commands[i];
        bytes_t name = bytes_of(command->name);
        for (size_t used = 0; options->words[used];) {
            if (!bytes_are(bytes_take_until(&name, ' '), options->words[used++]))
                break;
            if (!bytes_skip(&name, " ")) {
                options->words += used;
                options->word_count -= used;
                return command;
            }
        }
    }
    return NULL;
}

static exit_code_t refuse(const command_t *command, const char *reason)
{
    if (command && command->give_up)
        return command->give_up(reason);
    output_note("%s", reason);
    fprintf(stderr, "Try 'burpmq %s%s--help'.\n", command ? command->name : "", command ? " " : "");
    return CODE_BAD_USAGE;
}

static bool check_usage(const command_t *command, const options_t *options, problem_t *problem)
{
    if (!command && !options->word_count)
        return FAIL(problem, "name a command, such as clients or status");
    if (!command && strcmp(options->words[0], "key") == 0)
        return FAIL(problem, "key must be followed by add, revoke or list");
    if (!command)
        return FAIL(problem, "\"%s\" is not a command", options->words[0]);
    const char *stray = options_stray(options, command->options | OPTIONS_ALWAYS);
    if (stray)
        return FAIL(problem, "%s has no option --%s", command->name, stray);
    if (options->word_count < command->least)
        return FAIL(problem, "%s needs %s", command->name, command->arguments);
    return options->word_count <= command->most ||
           FAIL(problem, "\"%s\" is one argument too many for %s", options->words[command->most],
                command->name);
}

static exit_code_t run(options_t *options)
{
    const command_t *command = take_command(options);
    if (options->value[OPTION_VERSION]) {
        puts("burpmq " BURPMQ_VERSION);
        return CODE_DONE;
    }
    if (options->value[OPTION_HELP]) {
        if (command)
            print_help(command);
        else
            print_overview();
        return CODE_DONE;
    }
    problem_t problem;
    if (!check_usage(command, options, &problem))
        return refuse(command, problem.text);

    burpmq_t *mq = NULL;
    if ((command->options & WITH(CREDS)) && !(mq = setup_handle(options, &problem)))
        return command->give_up ? command->give_up(problem.text) : CODE_BAD_USAGE;
    exit_code_t code = command->run(options, mq);
    burpmq_close(&mq);
    return code;
}

/* Opens a closed standard descriptor, or the next file or socket would get its number. It is opened
 * in the wrong direction, so using it still fails. */
static bool reserve(int fd)
{
    return fcntl(fd, F_GETFD) >= 0 ||
           open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) == fd;
}

int main(int argc, char **argv)
{
    text_init();
    if (!reserve(STDIN_FILENO) || !reserve(STDOUT_FILENO) || !reserve(STDERR_FILENO) ||
        sodium_init() < 0) {
        output_note("cannot start: %m");
        return CODE_BAD_USAGE;
    }
    options_t options;
    problem_t problem;
    exit_code_t code = options_parse(&options, argc, argv, &problem)
                           ? run(&options)
                           : refuse(take_command(&options), problem.text);
    options_clear(&options);
    return (int)(output_flush() ? code : MAX(code, CODE_NO_ANSWER));
}
