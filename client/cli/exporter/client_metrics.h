/* The metrics that are about one burp client. */
#pragma once

#include "client/cli/exporter/page.h"
#include "client/cli/exporter/progress.h"

typedef struct {
    const char *name, *type, *help;
    /* Exactly one of these is set. The second is called only while a backup runs. */
    void (*write)(series_t series, const verdict_t *client);
    void (*write_running)(series_t series, const top_action_t *backup);
} client_metric_t;

extern const client_metric_t client_metrics[];
extern const size_t client_metric_count;
