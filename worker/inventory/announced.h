/* What the journal has said of one burp client. It is stored in the same transaction as the events
 * that say it, so after a crash nothing is said twice, and nothing is left out. */
#pragma once

#include "worker/burp/reply.h"

enum { VERDICT_WORD_SIZE = 16 };

/* All zeroes is a client that has never been listed. */
typedef struct {
    bool is_listed;
    int64_t moved_on; /* the day on which it was last added or removed, counted from 1970, or 0 */
    int64_t removals; /* on that day */

    /* Until its backups have first been read, the time after which one must have ended to be news.
     * Then 0. */
    int64_t news_from;
    backup_key_t *backups; /* the finished ones, by number */
    size_t count;
    backup_key_t newest; /* the last to have finished, even if it has been deleted since */

    backup_key_t attempt; /* the last to have started */
    int64_t resumes;
    bool has_failed;
    int64_t failures; /* of all its attempts */

    char state[VERDICT_WORD_SIZE], severity[VERDICT_WORD_SIZE]; /* empty before the first verdict */
    int64_t unjudged; /* the backups that have finished since it was last judged */
    int64_t respites; /* new verdicts, since `newest` finished, no worse than the one before */
} announced_t;

void announced_clear(announced_t *announced);
void announced_add_backup(announced_t *announced, backup_key_t key);
bool announced_has_backup(const announced_t *announced, backup_key_t key);

/* As a JSON object, for the store. Free it. */
MUST_CHECK char *announced_encode(const announced_t *announced);
announced_t announced_decode(bytes_t text);
