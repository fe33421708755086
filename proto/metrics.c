#include "proto/metrics.h"

#include <inttypes.h>

void metrics_write(FILE *out, const metrics_t *metrics)
{
    const char *comma = "";
#define X(name, grows, description)                                 \
    fprintf(out, "%s\"" #name "\":%" PRIu64, comma, metrics->name); \
    comma = ",";
    METRICS(X)
#undef X
    (void)comma;
}
