/* Reads the log of a backup: why it has failed. Its last line says only that it did. */
#pragma once

#include "base/runtime/blob.h"
#include "base/runtime/json.h"
#include "proto/backup_log_lines.h"

/* The log that came with the backup, with each line whole and ended by a newline. */
blob_t *backup_log_text(const json_t *backup);

/* A copy of at most about `size` bytes. A line says so if the middle had to be left out. */
blob_t *backup_log_shorten(bytes_t log, size_t size);

bool backup_log_was_resumed(bytes_t log);

/* One of the attempts at a backup. A time is 0 if the log doesn't give it. */
typedef struct {
    int64_t resumes; /* the attempts before it */
    int64_t began, ended;
} log_attempt_t;

/* The last attempt in the log. It has `ended` if it says that it has failed. */
log_attempt_t backup_log_attempt(bytes_t log);

/* The first real cause of its last attempt's failure, in a few words. Free it. */
MUST_CHECK char *backup_log_cause(bytes_t log);
