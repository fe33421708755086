#include "worker/burp/backup_log.h"

#include <fnmatch.h>
#include <time.h>

#include "base/runtime/alloc.h"

enum { CAUSE_MAX = 200 };

blob_t *backup_log_text(const json_t *backup)
{
    blob_t *text = blob_of(bytes_of(""));
    JSON_FOREACH(piece, json_get(json_get(backup, "logs"), "backup")) {
        blob_add(text, bytes_of(piece->value.data));
        if (piece->value.size != BACKUP_LOG_PIECE || !piece->next)
            blob_add(text, bytes_of("\n"));
    }
    return text;
}

blob_t *backup_log_shorten(bytes_t log, size_t size)
{
    if (log.size <= size)
        return blob_of(log);
    bytes_t head = {log.data, size / 4}, tail = bytes_after(log, log.size - (size - head.size));
    while (head.size && head.data[head.size - 1] != '\n')
        head.size--;
    bytes_take_until(&tail, '\n');
    char *note =
        must_format("(burpmq has left out %zu bytes here)", log.size - head.size - tail.size);
    blob_t *text = blob_of(head);
    blob_add(text, bytes_of(note));
    blob_add(text, tail);
    free(note);
    return text;
}

bool backup_log_was_resumed(bytes_t log)
{
    return backup_log_says(log, "Backup resumed") ||
           backup_log_says(log, "Found interrupted backup");
}

static int64_t time_of_line(bytes_t line)
{
    char *text = must_copy(bytes_take_until(&line, '\n'));
    struct tm date = {0};
    bool is_dated = strptime(text, "%Y-%m-%d %H:%M:%S %z", &date) != NULL;
    long offset = date.tm_gmtoff;
    free(text);
    return is_dated ? MAX(timegm(&date) - offset, 0) : 0;
}

log_attempt_t backup_log_attempt(bytes_t log)
{
    log_attempt_t attempt = {0};
    while (log.size) {
        bytes_t line = log, message = backup_log_take_message(&log);
        if (bytes_are(message, "Backup resumed"))
            attempt = (log_attempt_t){attempt.resumes + 1, time_of_line(line)};
        else if (bytes_start_with(message, "Backup failed"))
            attempt.ended = time_of_line(line);
    }
    return attempt;
}

/* One fault brings on others, so the first line of the best rank is the cause. */
typedef enum { RANK_CAUSE, RANK_FAULT, RANK_WARNING, RANK_CONSEQUENCE, RANK_NONE } rank_t;

typedef struct {
    rank_t rank;
    const char *pattern;
    const char *cause;  /* in place of the line, where that would mislead */
    const char *detail; /* the start of an earlier line, whose rest completes `cause` */
} sign_t;

static const sign_t signs[] = {
    {RANK_CAUSE, "Hard quota exceeded*",
     "Hard quota exceeded"},         /* it goes on with the soft quota */
    {RANK_CAUSE, "WARNING: Err: *"}, /* scan_problem_raises_error */
    {RANK_CAUSE, "fail_on_warning is set*", "fail_on_warning is set", "WARNING: "},
    {RANK_CAUSE, "End of file in forward_*", "Cannot resume", "  last good entry:"},
    {RANK_CAUSE, "*No space left on device*"},
    {RANK_CAUSE, "* returned: [1-9]*"},
    {RANK_CAUSE, "* terminated on signal *"},
    {RANK_WARNING, "WARNING: [Cc]ould not *"},
    {RANK_NONE, "WARNING: *"}, /* mostly about single files, whose names can say anything */
    {RANK_NONE, "MESSAGE: *"},
    {RANK_NONE, "  last good entry:*"},
    {RANK_FAULT, "*: no activity for *"},
    {RANK_FAULT, "*: Peer closed SSL session*", "Lost the client: it closed the connection"},
    {RANK_FAULT, "*: Got network * error*", "Lost the client: network error"},
    {RANK_FAULT, "This is probably caused by the peer exiting*", "Lost the client: network error"},
    {RANK_FAULT, "[Cc]ould not *"},
    {RANK_CONSEQUENCE, "*[Ee]rror*"},
    {RANK_NONE, "*"},
};

static const sign_t *sign_in(bytes_t message)
{
    char *text = must_copy(message);
    const sign_t *sign = signs;
    while (sign < signs + COUNT_OF(signs) - 1 && fnmatch(sign->pattern, text, 0) != 0)
        sign++;
    free(text);
    return sign;
}

static bytes_t clip(bytes_t message)
{
    return (bytes_t){message.data, MIN(message.size, (size_t)CAUSE_MAX)};
}

static char *explain(const sign_t *sign, bytes_t line, bytes_t log)
{
    while (sign->detail && log.size) {
        bytes_t message = backup_log_take_message(&log);
        if (!bytes_skip(&message, sign->detail))
            continue;
        message = bytes_trim(message);
        bool is_entry = message.size > 7 && message.data[1] == ':' && message.data[6] == ':';
        if (is_entry) /* its type and length come first, as in f:0009:/etc/motd */
            return must_format("%s after %.*s", sign->cause,
                               BYTES_ARGS(clip(bytes_after(message, 7))));
        return must_format("%.*s (%s)", BYTES_ARGS(clip(message)), sign->cause);
    }
    bytes_skip(&line, "WARNING: ");
    bytes_skip(&line, "Err: ");
    return must_copy(sign->cause ? bytes_of(sign->cause) : clip(line));
}

char *backup_log_cause(bytes_t log)
{
    log = backup_log_last_attempt(log);
    const sign_t *best = &signs[COUNT_OF(signs) - 1];
    bytes_t line = {0}, last = {0};
    for (bytes_t rest = log; rest.size;) {
        bytes_t message = backup_log_take_message(&rest);
        if (bytes_start_with(message, "Backup failed") ||
            bytes_start_with(message, "Found interrupted backup"))
            break;
        const sign_t *sign = sign_in(message);
        if (sign->rank < best->rank) {
            best = sign;
            line = message;
        }
        last = message.size ? message : last;
    }
    if (best->rank != RANK_NONE)
        return explain(best, line, log);
    return last.size ? must_format("Its log ends at: %.*s", BYTES_ARGS(clip(last)))
                     : must_format("Its log gives no cause");
}
