/* What the exporter last learnt, and its text for Prometheus. It asks nothing and takes no lock. */
#pragma once

#include "base/clock.h"
#include "client/cli/health/survey.h"

typedef struct prometheus prometheus_t;

/* What is older than `lifetime` counts as a failure. `only` names the one server to show, or is
 * NULL. Both it and the metrics last as long as the process. */
prometheus_t *prometheus_new(nanos_t lifetime, const char *only);

/* Each takes what it is given, a failure too, and leaves it clear. */
void prometheus_take_health(prometheus_t *metrics, health_t *health, nanos_t now, time_t date);
void prometheus_take_stats(prometheus_t *metrics, answer_t *stats, nanos_t now);

/* In the text format, version 0.0.4. */
void prometheus_write(const prometheus_t *metrics, FILE *out, nanos_t now);
