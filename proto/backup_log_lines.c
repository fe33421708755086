#include "proto/backup_log_lines.h"

bytes_t backup_log_take_message(bytes_t *log)
{
    bytes_t line = bytes_take_until(log, '\n'), rest = line;
    bytes_skip(log, "\n");
    bytes_take_until(&rest, ']');
    return bytes_skip(&rest, "] ") ? rest : line;
}

bytes_t backup_log_last_attempt(bytes_t log)
{
    for (bytes_t rest = log; rest.size;) {
        bytes_t from_here = rest, message = backup_log_take_message(&rest);
        if (bytes_are(message, "Backup resumed") || bytes_start_with(message, "Client version:"))
            log = from_here;
    }
    return log;
}

bool backup_log_says(bytes_t log, const char *start)
{
    while (log.size)
        if (bytes_start_with(backup_log_take_message(&log), start))
            return true;
    return false;
}

bool backup_log_has_failed(bytes_t log)
{
    return backup_log_says(backup_log_last_attempt(log), "Backup failed");
}
