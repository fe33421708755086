/* burpmq events: what has happened on every server, or what happens from now on. */
#include "client/cli/command.h"
#include "client/cli/events/follow.h"
#include "client/cli/events/merge.h"

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    events_request_t request;
    sink_t sink = {0};
    failure_t failure = {BURPMQ_BAD_QUERY};
    exit_code_t code;
    if (!events_request_read(&request, options, &failure.problem) ||
        !sink_open(&sink, &request, &failure.problem))
        code = output_failure(options, &failure);
    else
        code = (request.follows ? events_follow : events_merge)(&sink, options, mq);
    if (code == CODE_DONE && !sink.has_news && !request.cursor_path && !request.is_json)
        output_note("no events%s%s", request.client ? " of a client named " : "",
                    request.client ? request.client : "");
    sink_close(&sink);
    return code;
}

const command_t command_events = {
    .name = "events",
    .arguments = "[CLIENT]",
    .most = 1,
    .summary = "print what has happened, or follow and act on it",
    .details = "Prints the events of every server, or of CLIENT or SERVER/CLIENT, oldest first.\n"
               "With --follow it starts now, and lives through outages. With --cursor it goes on\n"
               "where it last stopped, and --since counts only while FILE is new.\n\n"
               "--exec gives its command each event as JSON on standard input, and in BURPMQ_ID,\n"
               "_TIME, _SERVER, _CLIENT, _TYPE, _BACKUP, _NOTE and more. A command that fails,\n"
               "or takes longer than --timeout (60 s), is tried again.\n\n"
               "Types: gap, backup_started, backup_finished, backup_failed, backup_deleted,\n"
               "client_added, client_removed, health_changed, server_down, server_up,\n"
               "files_restored.",
    .examples = "events --since 24h --type backup_failed\n"
                "events --follow --cursor events.cursor --exec 'logger \"$BURPMQ_NOTE\"'",
    .options = (OPTIONS_TO_ASK & ~WITH(MAX_AGE)) | WITH(SINCE) | WITH(TYPE) | WITH(FOLLOW) |
               WITH(CURSOR) | WITH(EXEC),
    .run = run,
};
