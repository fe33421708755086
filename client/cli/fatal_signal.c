#include "client/cli/fatal_signal.h"

#include <signal.h>
#include <stddef.h>

#include "base/macros.h"

static void (*volatile tidiers[4])(void);

static void tidy_and_die(int number)
{
    for (size_t i = 0; i < COUNT_OF(tidiers) && tidiers[i]; i++)
        tidiers[i]();
    raise(number);
}

/* A signal that is ignored, as under nohup, stays so. */
static void catch_signals(void)
{
    static const int fatal[] = {SIGHUP, SIGINT, SIGTERM, SIGQUIT, SIGPIPE};
    struct sigaction action = {.sa_handler = tidy_and_die, .sa_flags = (int)SA_RESETHAND}, before;
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(fatal[i], &action, NULL);
}

void fatal_signal_add(void (*tidy)(void))
{
    if (!tidiers[0])
        catch_signals();
    size_t place = 0;
    while (place < COUNT_OF(tidiers) - 1 && tidiers[place] && tidiers[place] != tidy)
        place++;
    tidiers[place] = tidy;
}
