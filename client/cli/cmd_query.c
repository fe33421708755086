/* burpmq query: burp's own JSON, for one query or for a stream of them. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "client/cli/answer.h"
#include "client/cli/command.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { WINDOW = 128 }; /* lines that have been taken but not yet answered on standard output */

typedef struct {
    burpmq_reply_t *reply;
    char *refusal; /* why the line was never sent */
} slot_t;

typedef struct {
    burpmq_t *mq;
    bool escape;
    exit_code_t worst;

    slot_t slots[WINDOW]; /* line n is in slots[n % WINDOW] */
    size_t taken, printed;

    char input[2 * QUERY_MAX];
    bytes_t unread; /* within input */
    bool skipping;  /* the rest of a line that was too long */
    bool ended;
} stream_t;

static bool must_escape(const options_t *options)
{
    return options->value[OPTION_JSON] || isatty(STDOUT_FILENO);
}

static void print_reply(const burpmq_reply_t *reply, bool escape)
{
    bytes_t json = {burpmq_reply_data(reply), burpmq_reply_size(reply)};
    if (escape)
        output_json(json);
    else
        fwrite(json.data, 1, json.size, stdout);
    putchar('\n');
}

static exit_code_t query_once(const options_t *options, burpmq_t *mq)
{
    const char *text = options->words[0];
    failure_t failure = {BURPMQ_BAD_QUERY};
    if (!query_parse(&(query_t){0}, bytes_of(text), &failure.problem))
        return output_failure(options, &failure);

    burpmq_reply_t *reply = burpmq_query(mq, text);
    failure.status = burpmq_reply_status(reply);
    problem_set(&failure.problem, "%s", burpmq_reply_message(reply));
    if (failure.status == BURPMQ_OK)
        print_reply(reply, must_escape(options));
    burpmq_reply_destroy(&reply);
    return failure.status == BURPMQ_OK ? CODE_DONE : output_failure(options, &failure);
}

static void submit(stream_t *stream, bytes_t line)
{
    if (stream->taken == 0)
        bytes_skip(&line, BYTE_ORDER_MARK);
    if (line.size && line.data[line.size - 1] == '\r')
        line.size--;
    slot_t *slot = &stream->slots[stream->taken++ % WINDOW];
    problem_t problem;
    if (!query_parse(&(query_t){0}, line, &problem)) {
        slot->refusal = must_copy(bytes_of(problem.text));
        return;
    }
    char *text = must_copy(line);
    must_be_submitted(burpmq_submit_query(stream->mq, text, slot));
    free(text);
}

static bool has_room(const stream_t *stream)
{
    return stream->taken - stream->printed < WINDOW;
}

/* A line that fills the whole buffer is too long to be a query, so the rest of it is skipped. */
static void submit_lines(stream_t *stream)
{
    while (stream->unread.size && has_room(stream)) {
        bytes_t rest = stream->unread;
        bytes_t line = bytes_take_until(&rest, '\n');
        bool whole = bytes_skip(&rest, "\n") || stream->ended;
        if (!whole && line.size < sizeof stream->input)
            return;
        if (!stream->skipping)
            submit(stream, line);
        stream->skipping = !whole;
        stream->unread = rest;
    }
}

static void read_input(stream_t *stream)
{
    size_t kept = stream->unread.size;
    memmove(stream->input, stream->unread.data, kept);
    stream->unread = (bytes_t){stream->input, kept};
    ssize_t size = read(STDIN_FILENO, stream->input + kept, sizeof stream->input - kept);
    if (size >= 0) {
        stream->unread.size += (size_t)size;
        stream->ended = size == 0;
    } else if (errno != EINTR && errno != EAGAIN) {
        output_note("cannot read standard input: %m");
        stream->worst = MAX(stream->worst, CODE_BAD_USAGE);
        stream->unread.size = 0;
        stream->ended = true;
    }
}

static void clear(slot_t *slot)
{
    burpmq_reply_destroy(&slot->reply);
    free(slot->refusal);
    slot->refusal = NULL;
}

/* Prints the answers that are next in order, and returns whether there were any. */
static bool print_answers(stream_t *stream)
{
    for (burpmq_reply_t *reply; (reply = burpmq_receive(stream->mq, 0));)
        ((slot_t *)burpmq_reply_tag(reply))->reply = reply;

    for (size_t first = stream->printed;; stream->printed++) {
        slot_t *slot = &stream->slots[stream->printed % WINDOW];
        if (!slot->reply && !slot->refusal)
            return stream->printed > first;
        burpmq_status_t status = slot->reply ? burpmq_reply_status(slot->reply) : BURPMQ_BAD_QUERY;
        if (status == BURPMQ_OK) {
            print_reply(slot->reply, stream->escape);
        } else {
            putchar('{');
            output_error_members(status,
                                 slot->reply ? burpmq_reply_message(slot->reply) : slot->refusal);
            puts("}");
        }
        stream->worst = MAX(stream->worst, exit_code_of(status));
        clear(slot);
    }
}

static exit_code_t query_stream(const options_t *options, burpmq_t *mq)
{
    stream_t *stream = NEW(stream_t);
    stream->mq = mq;
    stream->escape = must_escape(options);
    stream->unread.data = stream->input;
    struct pollfd fds[] = {{STDIN_FILENO, POLLIN}, {burpmq_fd(mq), POLLIN}};
    while (output_flush()) {
        submit_lines(stream);
        if (print_answers(stream))
            continue;
        if (stream->ended && stream->printed == stream->taken)
            break;
        fds[0].fd = !stream->ended && has_room(stream) ? STDIN_FILENO : -1;
        if (poll(fds, COUNT_OF(fds), -1) > 0 && fds[0].revents)
            read_input(stream);
    }
    exit_code_t worst = stream->worst;
    for (size_t i = 0; i < WINDOW; i++)
        clear(&stream->slots[i]);
    free(stream);
    return worst;
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    return strcmp(options->words[0], "-") ? query_once(options, mq) : query_stream(options, mq);
}

const command_t command_query = {
    .name = "query",
    .arguments = "QUERY",
    .least = 1,
    .most = 1,
    .summary = "print burp's own JSON",
    .details =
        "Prints burp's reply to one of these, on one line:\n\n"
        "  c:                    all clients\n"
        "  c:CLIENT              a client's backups\n"
        "  c:CLIENT:b:N          one backup\n"
        "  c:CLIENT:b:N:l:LOG    a log\n"
        "  c:CLIENT:b:N:p:PATH   a directory, or with p:* every file\n\n"
        "A pipe or file gets burp's exact bytes. On a terminal, and with --json, what is\n"
        "not printable UTF-8 is escaped.\n\n"
        "If QUERY is -, reads a query a line and prints a line for each, in order. A\n"
        "failure is {\"error\":\"STATUS\",\"message\":\"...\"}, and the highest exit code wins.",
    .examples = "query c:web1\n"
                "query c:web1:b:7:l:backup_stats --server lyon",
    .options = OPTIONS_TO_ASK,
    .run = run,
};
