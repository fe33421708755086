/* Finds and compares the rows of burp's replies to `c:`. */
#pragma once

#include <czmq.h>

#include "base/runtime/json.h"

bytes_t row_name(const json_t *row);
const json_t *rows_find(const json_t *json, bytes_t name);

/* Its keys are `const bytes_t *`. Destroy it before the list. */
zhashx_t *rows_by_name(const json_t *json);

/* Adds a copy of the row's name to the list, if burp can be asked about that client. */
void rows_add_name(zlistx_t *names, const json_t *row);

/* The same, for each client that both have, but with different backups. */
void rows_add_changed(zlistx_t *names, const json_t *former, const json_t *json);
