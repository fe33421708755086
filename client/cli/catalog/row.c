#include "client/cli/catalog/row.h"

#include <stdlib.h>

#include "client/cli/ranges.h"

static bool has_controls(bytes_t line)
{
    for (size_t i = 0; i < line.size; i++)
        if ((unsigned char)line.data[i] < ' ')
            return true;
    return false;
}

/* A worker's key may be limited to one server, so it must not speak for another. */
static bool names_another_server(const json_t *row, const char *server)
{
    JSON_FOREACH(member, row)
        if (*server && bytes_are(member->key, "server") && !bytes_are(member->value, server))
            return true;
    return false;
}

json_t *catalog_row_parse(bytes_t line, const char *server)
{
    json_t *row = has_controls(line) ? NULL : json_parse(line);
    if (row && (row->type != JSON_OBJECT || names_another_server(row, server)))
        json_destroy(&row);
    return row;
}

catalog_row_kind_t catalog_row_kind(const json_t *row)
{
    if (json_get(row, "path"))
        return CATALOG_RESULT;
    if (json_get(row, "missing"))
        return CATALOG_MISSING;
    return json_get(row, "progress") ? CATALOG_PROGRESS : CATALOG_OTHER;
}

char *catalog_row_backups(const json_t *row)
{
    ranges_t ranges = {0};
    JSON_FOREACH(item, json_get(row, "backups"))
        ranges_add(&ranges, (uint32_t)strtoul(item->value.data, NULL, 10));
    return ranges_finish(&ranges);
}

human_t catalog_growth(int64_t bytes)
{
    human_t size = human_size(bytes < 0 ? -MAX(bytes, -INT64_MAX) : bytes), growth;
    snprintf(growth.text, sizeof growth.text, "%s%.30s",
             bytes < 0 ? "-"
             : bytes   ? "+"
                       : "",
             size.text);
    return growth;
}

int64_t catalog_sum(int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum))
        return b < 0 ? -INT64_MAX : INT64_MAX;
    return sum;
}
