#include "client/cli/health/cause.h"

#include <fnmatch.h>

#include "base/runtime/alloc.h"

enum { CAUSE_MAX = 200 };

/* What a log may say, from the most telling to the least: one fault brings on the later ones. */
static const struct {
    const char *pattern;
    const char *cause; /* in place of the line, where that would mislead */
} signs[] = {
    {"Hard quota exceeded*", "Hard quota exceeded"}, /* the figure after it is the soft quota */
    {"*No space left on device*", NULL},
    {"* returned: [1-9]*", NULL},
    {"* terminated on signal *", NULL},
    {"*: no activity for *", NULL},
    {"*: Peer closed SSL session*", "Lost the client: it closed the connection"},
    {"*: Got network * error*", "Lost the client: network error"},
    {"This is probably caused by the peer exiting*", "Lost the client: network error"},
    {"[Cc]ould not *", NULL},
    {"*[Ee]rror*", NULL},
};

/* Without its "DATE: burp[PID] ". */
static bytes_t message_of(bytes_t line)
{
    bytes_t rest = line;
    bytes_take_until(&rest, ']');
    return bytes_skip(&rest, "] ") ? rest : line;
}

static size_t rank_of(bytes_t message)
{
    /* Warnings are mostly about single files, whose names can say anything. */
    bool is_aside =
        bytes_start_with(message, "WARNING: ") || bytes_start_with(message, "MESSAGE: ");
    char *text = must_copy(message);
    size_t rank = 0;
    while (rank < COUNT_OF(signs) && fnmatch(signs[rank].pattern, text, 0) != 0)
        rank++;
    free(text);
    return is_aside && rank == COUNT_OF(signs) - 1 ? COUNT_OF(signs) : rank;
}

char *health_find_cause(const char *log)
{
    size_t best = COUNT_OF(signs);
    bytes_t cause = {0}, last = {0};
    for (bytes_t rest = bytes_of(log); rest.size; bytes_skip(&rest, "\n")) {
        bytes_t message = message_of(bytes_take_until(&rest, '\n'));
        if (bytes_are(message, "Backup resumed")) /* what precedes is an earlier attempt's */
            best = COUNT_OF(signs);
        size_t rank = rank_of(message);
        bytes_skip(&message, "WARNING: ");
        message.size = MIN(message.size, (size_t)CAUSE_MAX);
        if (rank < best) {
            best = rank;
            cause = signs[rank].cause ? bytes_of(signs[rank].cause) : message;
        }
        if (message.size && !bytes_start_with(message, "Backup failed"))
            last = message;
    }
    if (best < COUNT_OF(signs))
        return must_copy(cause);
    return last.size ? must_format("Its log ends at: %.*s", BYTES_ARGS(last)) : NULL;
}
