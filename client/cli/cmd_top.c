/* burpmq top: what is running, live on a terminal and as one frame anywhere else. */
#include <stdlib.h>

#include "client/cli/command.h"
#include "client/cli/fleet.h"
#include "client/cli/top/json.h"
#include "client/cli/top/screen.h"

#define INTERVAL SECONDS(1)

static void receive(top_watch_t *watch, int wait_ms)
{
    for (burpmq_reply_t *reply; (reply = burpmq_receive(watch->mq, wait_ms));)
        top_watch_take(watch, reply, clock_now());
}

static exit_code_t print_once(const options_t *options, top_watch_t *watch)
{
    top_watch_ask(watch, clock_now());
    receive(watch, -1);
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
        receive(watch, 0);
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
    /* An answer that served for two frames would look like a pause in every backup. */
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
    .details = "Shows what runs on every server, or on --server, above each server's load. QUIET\n"
               "is the time since a counter last moved. Press q to quit. When piped, or with\n"
               "--json, it prints one frame, and a server that is down makes the exit code 3.",
    .options = OPTIONS_TO_ASK,
    .run = run,
};
