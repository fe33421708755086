#include "worker/burp/reply.h"

int backup_key_compare(const void *a, const void *b)
{
    uint32_t first = ((const backup_key_t *)a)->number, second = ((const backup_key_t *)b)->number;
    return (first > second) - (first < second);
}

const json_t *reply_row(const json_t *reply)
{
    return json_first(json_get(reply, "clients"));
}

const json_t *reply_backup(const json_t *reply)
{
    return json_first(json_get(reply_row(reply), "backups"));
}

static uint32_t number_in(const json_t *object, const char *key)
{
    int64_t number = json_integer(object, key);
    return number > 0 && number <= INT32_MAX ? (uint32_t)number : 0;
}

backup_key_t reply_key(const json_t *backup)
{
    int64_t timestamp = json_integer(backup, "timestamp");
    return (backup_key_t){number_in(backup, "number"), MIN(MAX(timestamp, 0), REPLY_NUMBER_MAX)};
}

bool reply_has_stats(const json_t *backup)
{
    return json_lists(json_get(backup, "logs"), "list", "backup_stats");
}

static const json_t *find_action(const json_t *row, const char *action)
{
    JSON_FOREACH(child, json_get(row, "children"))
        if (strcmp(json_text(child, "action"), action) == 0)
            return child;
    return NULL;
}

uint32_t reply_announced(const json_t *row)
{
    return number_in(find_action(row, "backup"), "backup");
}

bool reply_is_deleting(const json_t *row)
{
    return find_action(row, "delete") != NULL;
}
