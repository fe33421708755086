/* What the exporter last learnt, and its text for Prometheus. It asks nothing and takes no lock. */
#pragma once

#include "base/clock.h"
#include "client/cli/health/survey.h"

typedef struct metrics metrics_t;

/* What is older than `lifetime` counts as a failure. `only` names the one server to show, or is
 * NULL. Both it and the metrics last as long as the process. */
metrics_t *metrics_new(nanos_t lifetime, const char *only);

/* Each takes what it is given, a failure too, and leaves it clear. */
void metrics_take_health(metrics_t *metrics, health_t *health, nanos_t now, time_t date);
void metrics_take_census(metrics_t *metrics, answer_t *census, nanos_t now);

/* In the text format, version 0.0.4. */
void metrics_write(const metrics_t *metrics, FILE *out, nanos_t now);
