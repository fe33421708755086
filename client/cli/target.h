/* The client, the backups and the path that a command's arguments name, as in CLIENT [N] [PATH].
 * Each function reads what the user typed, and may ask the broker. */
#pragma once

#include "base/value.h"
#include "client/cli/answer.h"

typedef struct {
    const options_t *options;
    burpmq_t *mq;
    char server[NAME_SIZE]; /* "" until it is known */
    const char *client;
    char **words;        /* the arguments that have not been taken */
    uint32_t backups[2]; /* those that have been chosen, for target_explain */
    size_t backup_count;
} target_t;

/* Fills *target from the first argument, finds its server, and gives that to the handle. */
MUST_CHECK bool target_open(target_t *target, const options_t *options, burpmq_t *mq,
                            failure_t *failure);

/* Takes the next argument and returns it, unless there is none or it is a path. */
const char *target_take_backup_word(target_t *target);

/* `word` is a number, a date, `latest`, or NULL for the latest. */
MUST_CHECK bool target_choose_backup(target_t *target, const char *word, uint32_t *number,
                                     failure_t *failure);

/* The last finished backup before backup `later`. */
MUST_CHECK bool target_choose_previous(target_t *target, uint32_t later, uint32_t *number,
                                       failure_t *failure);

/* Takes the last argument, or gives NULL if there is none. It fails if there are more. */
MUST_CHECK bool target_take_path(target_t *target, const char **path, failure_t *failure);

/* If the failure is not_found because of the client or a backup, names what exists instead,
 * and returns true. */
bool target_explain(const target_t *target, failure_t *failure);

/* As output_failure, after target_explain. */
MUST_CHECK exit_code_t target_report(const target_t *target, failure_t *failure);

/* Whether the path starts with a Windows drive, such as C:. */
bool path_has_drive(const char *path);

/* Whether it starts with / or a drive. */
bool path_is_absolute(const char *path);
