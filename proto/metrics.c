#include "proto/metrics.h"

#include <inttypes.h>

#include "base/bytes.h"

void metrics_write(FILE *out, const metrics_t *metrics, const char *omitted)
{
    const char *comma = "";
#define X(name, grows, description)                                     \
    if (!bytes_list_has(bytes_of(omitted), bytes_of(#name))) {          \
        fprintf(out, "%s\"" #name "\":%" PRIu64, comma, metrics->name); \
        comma = ",";                                                    \
    }
    METRICS(X)
#undef X
    (void)comma;
}
