/* The exporter's latest results, and their text for Prometheus. The caller does the locking. */
#pragma once

#include "base/clock.h"
#include "client/cli/answer.h"
#include "client/cli/health/survey.h"

typedef struct prometheus prometheus_t;

/* A result that is older than `lifetime` counts as a failure. `only` names the one server to show,
 * or is NULL; it is not copied. The object lasts until the process ends. */
prometheus_t *prometheus_new(nanos_t lifetime, const char *only);

/* Each takes over a result, even a failed one, and leaves the caller's copy clear. `lists` is what
 * progress_ask gave for that survey. */
void prometheus_take_health(prometheus_t *metrics, health_t *health, answer_t *lists, nanos_t now,
                            time_t date);
void prometheus_take_stats(prometheus_t *metrics, answer_t *stats, nanos_t now);

/* In the text format, version 0.0.4. */
void prometheus_write(const prometheus_t *metrics, FILE *out, nanos_t now);
