/* What the lines of a backup's log say, to the worker and to the commands alike. A log is text with
 * a newline after each line. */
#pragma once

#include "base/bytes.h"

/* burp sends a line of this many bytes or more in pieces, each but the last of this size. */
enum { BACKUP_LOG_PIECE = 1023 };

/* Removes the first line, and returns it without its "DATE: burp[PID] ". */
bytes_t backup_log_take_message(bytes_t *log);

/* Whether any message starts with `start`. */
bool backup_log_says(bytes_t log, const char *start);

/* The end of the log, since a resumed backup adds to the log of the attempts before it. */
bytes_t backup_log_last_attempt(bytes_t log);

/* Whether its last attempt says that it has failed. */
bool backup_log_has_failed(bytes_t log);
