#include "client/cli/events/merge.h"

#include "base/runtime/alloc.h"
#include "base/runtime/human.h"
#include "client/cli/events/source.h"
#include "client/cli/fleet.h"

enum { WATCH_LAG_MAX = 300 }; /* seconds; it also allows for a worker's clock being behind */

typedef struct {
    source_t source;
    bool has_moved;        /* since its stream was opened */
    int64_t watched_until; /* as the last bookmark says */
} journal_t;

typedef struct {
    sink_t *sink;
    burpmq_t *mq;
    journal_t *journals;
    size_t count;
} merge_t;

static void open_journal(merge_t *merge, journal_t *journal)
{
    journal->has_moved = false;
    source_open(&journal->source, merge->sink->request, merge->sink->positions.since, merge->mq);
}

/* Waits for its next row, or its end. A stream that has got somewhere is opened again if it breaks,
 * as it does when the sink is slow. */
static void fill(merge_t *merge, journal_t *journal)
{
    source_t *source = &journal->source;
    while (!source->row && source->stream) {
        burpmq_reply_t *reply = burpmq_stream_read(merge->mq, source->stream, -1);
        source_take(source, &reply, merge->mq);
        if (!source->stream && source->failure.status != BURPMQ_OK && journal->has_moved)
            open_journal(merge, journal);
    }
}

/* NULL once all have ended. A bookmark has no time, and so comes at once. */
static journal_t *earliest(merge_t *merge)
{
    journal_t *first = NULL;
    for (journal_t *journal = merge->journals; journal < merge->journals + merge->count;
         journal++) {
        fill(merge, journal);
        const json_t *row = journal->source.row;
        if (row && (!first || json_integer(row, "time") < json_integer(first->source.row, "time")))
            first = journal;
    }
    return first;
}

static bool pass_on(merge_t *merge)
{
    for (journal_t *journal; (journal = earliest(merge));) {
        source_t *source = &journal->source;
        if (!row_is_event(source->row))
            journal->watched_until = json_integer(source->row, "watched_until");
        journal->has_moved |=
            strcmp(json_text(source->row, "cursor"), source->position->cursor) != 0;
        if (!sink_note_up(merge->sink, source->position) ||
            !sink_take(merge->sink, source->position, source->row))
            return false;
        source_advance(source, merge->mq);
        if (!source->row && !sink_checkpoint(merge->sink))
            return false;
    }
    return sink_save(merge->sink);
}

/* A worker answers from its journal while burp is down, but what happens then is not in it. */
static exit_code_t report(journal_t *journal, const events_request_t *request, int64_t began)
{
    failure_t *failure = &journal->source.failure;
    if (failure->status == BURPMQ_OK && journal->watched_until < began - WATCH_LAG_MAX) {
        failure->status = BURPMQ_UNAVAILABLE;
        if (journal->watched_until > 0)
            problem_set(&failure->problem, "burp has not answered its worker since %s",
                        human_date(journal->watched_until).text);
        else
            problem_set(&failure->problem, "burp has never answered its worker");
    }
    return failure->status == BURPMQ_OK ? CODE_DONE : source_report(&journal->source, request);
}

static bool list_servers(positions_t *positions, burpmq_t *mq, failure_t *failure)
{
    answer_t status = {0};
    fleet_servers(&status, mq);
    source_add_servers(positions, status.json);
    bool listed = status.json && positions->count; /* a cursor may name some */
    *failure = status.failure;
    answer_clear(&status);
    return listed;
}

exit_code_t events_merge(sink_t *sink, const options_t *options, burpmq_t *mq)
{
    const events_request_t *request = sink->request;
    positions_t *positions = &sink->positions;
    int64_t began = time(NULL);
    failure_t failure;
    if (*request->server)
        positions_get(positions, request->server);
    else if (!list_servers(positions, mq, &failure))
        return output_failure(options, &failure);

    merge_t merge = {sink, mq, must(calloc(positions->count, sizeof(journal_t)))};
    for (size_t i = 0; i < positions->count; i++) {
        if (source_is_wanted(positions->items[i], request)) {
            merge.journals[merge.count].source.position = positions->items[i];
            open_journal(&merge, &merge.journals[merge.count++]);
        }
    }
    bool is_whole = pass_on(&merge);
    exit_code_t code = sink->code;
    for (size_t i = 0; i < merge.count; i++) {
        exit_code_t own = is_whole ? report(&merge.journals[i], request, began) : CODE_DONE;
        code = MAX(code, own);
        source_clear(&merge.journals[i].source);
    }
    free(merge.journals);
    return code;
}
