#include "worker/fetch/rows.h"

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"
#include "proto/query.h"

bytes_t row_name(const json_t *row)
{
    return bytes_of(json_text(row, "name"));
}

const json_t *rows_find(const json_t *json, bytes_t name)
{
    JSON_FOREACH(row, json_get(json, "clients"))
        if (bytes_equal(row_name(row), name))
            return row;
    return NULL;
}

void rows_add_name(zlistx_t *names, const json_t *row)
{
    if (query_check_client(row_name(row), &(problem_t){0}))
        zlistx_add_end(names, must_copy(row_name(row)));
}

zhashx_t *rows_by_name(const json_t *json)
{
    zhashx_t *by_name = table_by_bytes();
    JSON_FOREACH(row, json_get(json, "clients"))
        if (json_get(row, "name"))
            zhashx_insert(by_name, &json_get(row, "name")->value, (void *)row);
    return by_name;
}

static bytes_t backups_of(const json_t *row)
{
    const json_t *backups = json_get(row, "backups");
    return backups ? backups->span : (bytes_t){0};
}

void rows_add_changed(zlistx_t *names, const json_t *former, const json_t *json)
{
    zhashx_t *by_name = rows_by_name(former);
    JSON_FOREACH(row, json_get(json, "clients")) {
        bytes_t name = row_name(row);
        const json_t *old = zhashx_lookup(by_name, &name);
        if (old && !bytes_equal(backups_of(old), backups_of(row)))
            rows_add_name(names, row);
    }
    zhashx_destroy(&by_name);
}
