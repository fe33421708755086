/* burpmq: finds the command, checks how it is used, and runs it. */
#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

#include "base/runtime/text.h"
#include "client/cli/command.h"
#include "client/cli/help.h"
#include "client/cli/near.h"
#include "client/cli/setup.h"

/* Finds the command that the first words name, and removes them. */
static const command_t *take_command(options_t *options)
{
    for (size_t i = 0; i < command_count; i++) {
        const command_t *command = commands[i].command;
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

static bool refuse_command(const char *word, problem_t *problem)
{
    near_t near = {word};
    for (size_t i = 0; i < command_count; i++)
        near_offer(&near, "", commands[i].command->name);
    problem_set(problem, "\"%s\" is not a command", word);
    near_suggest(&near, problem);
    return false;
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
        return refuse_command(options->words[0], problem);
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
    bool says_help = bytes_are(bytes_of(*options->words), "help");
    options->words += says_help;
    const command_t *command = take_command(options);
    if (options->value[OPTION_VERSION]) {
        puts("burpmq " BURPMQ_VERSION);
        return CODE_DONE;
    }
    if (options->value[OPTION_HELP] || says_help) {
        if (command)
            help_print_command(command);
        else
            help_print_overview();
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
