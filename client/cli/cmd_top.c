/* burpmq top: what is running, live on a terminal and as one frame anywhere else. */
#include <stdlib.h>

#include "client/cli/command.h"
#include "client/cli/fleet.h"
#include "client/cli/top/json.h"
#include "client/cli/top/screen.h"

#define INTERVAL SECONDS(1)

/* A worker that has just started may need much longer for health than for the rest of a frame. */
#define HEALTH_GRACE SECONDS(2)

static void receive(top_watch_t *watch, nanos_t until)
{
    for (burpmq_reply_t *reply; (reply = answer_receive(watch->mq, until));)
        top_watch_take(watch, reply, clock_now());
}

static exit_code_t print_once(const options_t *options, top_watch_t *watch)
{
    top_watch_ask(watch, clock_now());
    while (top_watch_is_waiting(watch)) {
        burpmq_reply_t *reply = burpmq_receive(watch->mq, -1);
        top_watch_take(watch, reply, clock_now());
    }
    receive(watch, clock_now() + HEALTH_GRACE);
    if (!watch->count && !watch->stats.answer.json)
        return output_failure(options, &watch->stats.answer.failure);
    if (!watch->count)
        return output_failure(options, &(failure_t){BURPMQ_UNAVAILABLE, {FLEET_IS_EMPTY}});

    if (options->value[OPTION_JSON]) {
        top_print_json(watch);
    } else {
        char *frame = top_frame(watch, NULL, clock_now());
        fputs(frame, stdout);
        free(frame);
    }
    exit_code_t code = CODE_DONE;
    for (size_t i = 0; i < watch->count; i++)
        code = MAX(code, exit_code_of(watch->servers[i].clients.answer.failure.status));
    return code;
}

static exit_code_t show_live(const options_t *options, top_watch_t *watch)
{
    top_screen_t screen;
    failure_t failure = {.status = BURPMQ_UNKNOWN};
    if (!top_screen_open(&screen, &failure.problem))
        return output_failure(options, &failure);

    const failure_t *refusal = &watch->stats.answer.failure;
    nanos_t due = LONG_AGO;
    do {
        nanos_t now = clock_now();
        if (now >= due) {
            top_watch_ask(watch, now);
            due = now + INTERVAL;
        }
        receive(watch, now);
        top_size_t size = top_screen_size();
        char *frame = top_frame(watch, &size, now);
        top_screen_show(&screen, frame);
        free(frame);
    } while (refusal->status != BURPMQ_DENIED &&
             top_screen_wait(&screen, burpmq_fd(watch->mq), due - clock_now()));
    top_screen_close(&screen);
    return refusal->status == BURPMQ_DENIED ? output_failure(options, refusal) : CODE_DONE;
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    bool is_live = !options->value[OPTION_JSON] && top_screen_exists();
    /* If two frames got the same cached reply, every backup would seem to pause. */
    if (is_live && !options->value[OPTION_MAX_AGE])
        burpmq_set_max_age(mq, to_seconds(INTERVAL / 2));
    top_watch_t watch;
    top_watch_init(&watch, mq, options->value[OPTION_SERVER]);
    exit_code_t code = is_live ? show_live(options, &watch) : print_once(options, &watch);
    top_watch_clear(&watch);
    return code;
}

const command_t command_top = {
    .name = "top",
    .arguments = "",
    .summary = "watch running backups and restores",
    .details = "Shows what runs on every server, or on --server, above each server's load and\n"
               "health. QUIET is the time since a counter last moved. Press q to quit. When\n"
               "piped, or with --json, it prints one frame, and a server that is down makes the\n"
               "exit code 3.",
    .examples = "top",
    .options = OPTIONS_TO_ASK,
    .run = run,
};
