#include "client/cli/events/follow.h"

#include <signal.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "client/cli/events/source.h"
#include "client/cli/fleet.h"

#define DOWN_AFTER SECONDS(10)
#define RETRY_PAUSE MILLISECONDS(500)
#define LIST_PAUSE SECONDS(5)

/* An outage is measured in time spent waiting for the streams. While the sink takes its time, no
 * server has a chance to answer. */
typedef struct {
    source_t source;
    nanos_t open_at;    /* when to try again, while it has no stream */
    bool is_lost;       /* no row has come since the start, or since a stream failed */
    int64_t lost_since; /* a Unix time */
    nanos_t lost_for;
    bool was_noted; /* this outage is on standard error */
} feed_t;

typedef struct {
    sink_t *sink;
    const options_t *options;
    burpmq_t *mq;
    feed_t **feeds;
    size_t count;
    size_t positions_seen; /* how many of the sink's positions have been considered for a feed */
    nanos_t list_at;       /* NEVER while the broker is being asked, or if one server was named */
    bool list_was_noted;
} follower_t;

static void lose(feed_t *feed)
{
    if (feed->is_lost)
        return;
    feed->is_lost = true;
    feed->lost_since = time(NULL);
    feed->lost_for = 0;
}

static void add_feeds(follower_t *follower)
{
    const positions_t *positions = &follower->sink->positions;
    while (follower->positions_seen < positions->count) {
        position_t *position = positions->items[follower->positions_seen++];
        if (!source_is_wanted(position, follower->sink->request))
            continue;
        feed_t *feed = NEW(feed_t);
        feed->source.position = position;
        lose(feed);
        follower->feeds = must_grow(follower->feeds, follower->count, sizeof(feed_t *));
        follower->feeds[follower->count++] = feed;
    }
}

static bool is_hopeless(burpmq_status_t status)
{
    return status == BURPMQ_DENIED || status == BURPMQ_BAD_QUERY || status == BURPMQ_TOO_LARGE;
}

static bool take_list(follower_t *follower, burpmq_reply_t *reply)
{
    answer_t status = {0};
    answer_take(&status, reply);
    source_add_servers(&follower->sink->positions, status.json);
    add_feeds(follower);
    follower->list_at = clock_now() + (status.json && follower->count ? LIST_PAUSE : RETRY_PAUSE);

    bool goes_on = !is_hopeless(status.failure.status);
    if (!goes_on) {
        follower->sink->code = output_failure(follower->options, &status.failure);
    } else if (!follower->count && !follower->list_was_noted) {
        output_note("waiting for a server: %s",
                    status.json ? FLEET_IS_EMPTY : status.failure.problem.text);
        follower->list_was_noted = true;
    }
    answer_clear(&status);
    return goes_on;
}

static bool take_end(follower_t *follower, feed_t *feed)
{
    const failure_t *failure = &feed->source.failure;
    if (is_hopeless(failure->status)) {
        follower->sink->code = source_report(&feed->source, follower->sink->request);
        return false;
    }
    feed->open_at = clock_now() + RETRY_PAUSE;
    if (failure->status == BURPMQ_OK)
        return true;
    if (feed->is_lost && !feed->was_noted) { /* so a stream that is back at once goes unnoted */
        output_note("waiting for %s: %s", feed->source.position->server, failure->problem.text);
        feed->was_noted = true;
    }
    lose(feed);
    return true;
}

static bool take_rows(follower_t *follower, feed_t *feed)
{
    source_t *source = &feed->source;
    for (; source->row; source_advance(source, follower->mq)) {
        if (feed->was_noted)
            output_note("%s answers again", source->position->server);
        feed->is_lost = feed->was_noted = false;
        if (!sink_note_up(follower->sink, source->position) ||
            !sink_take(follower->sink, source->position, source->row))
            return false;
    }
    return sink_checkpoint(follower->sink);
}

static bool take(follower_t *follower, burpmq_reply_t *reply)
{
    feed_t *feed = burpmq_reply_tag(reply); /* the source is its first member */
    if (!feed)
        return take_list(follower, reply);
    source_take(&feed->source, &reply, follower->mq);
    return feed->source.stream ? take_rows(follower, feed) : take_end(follower, feed);
}

/* Makes the requests that are due, and returns when the next is. */
static nanos_t ask(follower_t *follower, nanos_t now)
{
    if (now >= follower->list_at) {
        must_be_submitted(burpmq_submit_servers(follower->mq, NULL));
        follower->list_at = NEVER;
    }
    nanos_t due = follower->list_at;
    for (size_t i = 0; i < follower->count; i++) {
        feed_t *feed = follower->feeds[i];
        if (!feed->source.stream && now >= feed->open_at)
            source_open(&feed->source, follower->sink->request, follower->sink->positions.since,
                        follower->mq);
        if (feed->is_lost || !feed->source.stream)
            due = MIN(due, now + RETRY_PAUSE / 2);
    }
    return due;
}

static bool count_wait(follower_t *follower, nanos_t waited)
{
    for (size_t i = 0; i < follower->count; i++) {
        feed_t *feed = follower->feeds[i];
        if (!feed->is_lost || (feed->lost_for += waited) < DOWN_AFTER)
            continue;
        const char *cause = feed->source.failure.problem.text;
        if (!sink_note_down(follower->sink, feed->source.position, feed->lost_since,
                            *cause ? cause : "it does not answer"))
            return false;
    }
    return true;
}

static bool step(follower_t *follower)
{
    nanos_t now = clock_now(), due = ask(follower, now);
    burpmq_reply_t *reply = burpmq_receive(follower->mq, 0);
    if (reply)
        return take(follower, reply);
    if (!output_wait(burpmq_fd(follower->mq), due)) {
        follower->sink->code = CODE_NO_ANSWER;
        return false;
    }
    return count_wait(follower, MIN(clock_now(), due) - now); /* any more was a suspend */
}

/* The cursor file is never ahead of what has gone out, so any moment is good to stop at. */
static void stop(int number)
{
    _exit(CODE_DONE);
}

exit_code_t events_follow(sink_t *sink, const options_t *options, burpmq_t *mq)
{
    signal(SIGTERM, stop);
    signal(SIGINT, stop);
    burpmq_set_timeout(mq, 0); /* a quiet stream would outlast a short --timeout */
    follower_t follower = {sink, options, mq};
    if (*sink->request->server) {
        positions_get(&sink->positions, sink->request->server);
        follower.list_at = NEVER;
    }
    add_feeds(&follower);
    while (step(&follower))
        ;
    for (size_t i = 0; i < follower.count; i++) {
        source_clear(&follower.feeds[i]->source);
        free(follower.feeds[i]);
    }
    free(follower.feeds);
    return sink->code;
}
