#include "client/cli/events/sink.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/human.h"
#include "client/cli/events/exec.h"

#define BOOKMARK_SAVE_PAUSE SECONDS(60)
#define RETRY_PAUSE_MAX SECONDS(60)

enum { ATTEMPTS_UNLESS_FOLLOWING = 3 };

bool sink_open(sink_t *sink, const events_request_t *request, problem_t *problem)
{
    *sink = (sink_t){request, .positions.since = request->since, .saved_at = LONG_AGO};
    return !request->cursor_path ||
           (sink->file = cursor_file_open(request->cursor_path, &sink->positions, problem)) ||
           FAIL(problem, "--cursor: %s", problem->text);
}

void sink_close(sink_t *sink)
{
    cursor_file_close(&sink->file);
    positions_clear(&sink->positions);
}

static bool give_up(sink_t *sink)
{
    sink->code = CODE_NO_ANSWER;
    return false;
}

bool sink_save(sink_t *sink)
{
    sink->is_unsaved = false;
    sink->saved_at = clock_now();
    problem_t problem;
    if (!sink->file || cursor_file_save(sink->file, &sink->positions, &problem))
        return true;
    output_note("--cursor: %s", problem.text);
    return give_up(sink);
}

bool sink_checkpoint(sink_t *sink)
{
    return (!sink->is_unsaved && clock_now() < sink->saved_at + BOOKMARK_SAVE_PAUSE) ||
           sink_save(sink);
}

/* If it succeeds, the signals are still held. */
static bool execute(const events_request_t *request, const json_t *event)
{
    nanos_t pause = SECONDS(1);
    for (int64_t attempt = 1;; attempt++, pause = MIN(pause * 2, RETRY_PAUSE_MAX)) {
        problem_t problem;
        exec_hold_signals();
        if (exec_run(request->command, event, request->command_limit, &problem))
            return true;
        exec_release_signals();
        bool is_last = !request->follows && attempt == ATTEMPTS_UNLESS_FOLLOWING;
        output_note("the command %s for %s's %s %s. %s%s", problem.text, json_text(event, "server"),
                    json_text(event, "type"), json_text(event, "id"),
                    is_last ? "Giving up" : "Trying again in ",
                    is_last ? "" : human_duration(pause / SECONDS(1)).text);
        if (is_last || !output_wait(-1, clock_now() + pause))
            return false;
    }
}

/* Each line is one write, so that a kill leaves no half of one. */
static bool print(const events_request_t *request, const json_t *event)
{
    if (request->is_json)
        row_write_json(stdout, event);
    else if (!request->command)
        row_write_text(stdout, event);
    return output_flush();
}

/* The position becomes `after` once the event has gone out. */
static bool deliver(sink_t *sink, const json_t *event, position_t *position, position_t after)
{
    const events_request_t *request = sink->request;
    if (!print(request, event) || (request->command && !execute(request, event)))
        return give_up(sink);
    *position = after;
    seen_add(position->seen, seen_digest(json_text(event, "id")));
    sink->has_news |= strcmp(json_text(event, "type"), event_type_name(EVENT_GAP)) != 0;
    sink->is_unsaved = true;
    if (!request->command)
        return true;
    bool saved = sink_save(sink);
    exec_release_signals();
    return saved;
}

bool sink_take(sink_t *sink, position_t *position, const json_t *row)
{
    position_t after = *position;
    snprintf(after.cursor, sizeof after.cursor, "%s", json_text(row, "cursor"));
    if (row_is_event(row) && !seen_has(position->seen, seen_digest(json_text(row, "id"))))
        return deliver(sink, row, position, after);
    sink->is_unsaved |= !*position->cursor;
    *position = after;
    return true;
}

static bool announce(sink_t *sink, event_type_t type, const char *note, position_t *position,
                     position_t after)
{
    const char *types = sink->request->types;
    if (types && !bytes_list_has(bytes_of(types), bytes_of(event_type_name(type)))) {
        *position = after;
        return sink_save(sink);
    }
    char *outage = must_format("%" PRId64 " %s", position->down_since, position->cursor);
    int64_t when = type == EVENT_SERVER_DOWN ? position->down_since : time(NULL);
    json_t *event = row_make(type, position->server, outage, when, note);
    bool done = deliver(sink, event, position, after) && sink_checkpoint(sink);
    json_destroy(&event);
    free(outage);
    return done;
}

/* The outage is saved first. After a kill, its server_down then comes again under the same id, and
 * its server_up is not forgotten. */
bool sink_note_down(sink_t *sink, position_t *position, int64_t since, const char *cause)
{
    if (position->down_is_told)
        return true;
    if (!position->down_since)
        position->down_since = since;
    position_t after = *position;
    after.down_is_told = true;
    char *note = must_format("its events cannot be read: %s", cause);
    bool done = sink_save(sink) && announce(sink, EVENT_SERVER_DOWN, note, position, after);
    free(note);
    return done;
}

bool sink_note_up(sink_t *sink, position_t *position)
{
    if (!position->down_since)
        return true;
    position_t after = *position;
    after.down_since = 0;
    after.down_is_told = false;
    return sink_note_down(sink, position, position->down_since, "the stream was lost") &&
           announce(sink, EVENT_SERVER_UP, "its events can be read again", position, after);
}
