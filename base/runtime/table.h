/* czmq's hash tables, set up for keys that callers choose: the hash is keyed, so that nobody can
 * aim for one bucket. A table owns neither its keys nor its values; keep each key in its value. */
#pragma once

#include <czmq.h>

#include "base/bytes.h"

/* Keys are `const bytes_t *`. */
zhashx_t *table_by_bytes(void);

/* Keys are `const uint64_t *`. */
zhashx_t *table_by_number(void);

/* The same for equal bytes, within one process. */
uint64_t table_hash(bytes_t bytes);
