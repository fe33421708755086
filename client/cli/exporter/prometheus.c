#include "client/cli/exporter/prometheus.h"

#include "base/runtime/alloc.h"
#include "client/cli/exporter/client_metrics.h"
#include "client/cli/exporter/counter.h"
#include "client/cli/exporter/failures.h"
#include "client/cli/fleet.h"
#include "proto/metrics.h"

/* The figures that the broker's status has for each server. */
static const struct {
    const char *key;
    bool grows;
    const char *help;
} pool_figures[] = {
#define X(name, grows, description) {#name, grows, description},
    X(workers, false, "Workers that are connected") METRICS(X)
#undef X
};

/* A server is never forgotten, so that it shows as down when the broker is gone or has lost it. */
typedef struct {
    char *name;
    time_t last_contact;           /* 0 before the first */
    const health_server_t *health; /* in the last survey; NULL unless it answered */
    failures_t failures;
    progress_t progress;
    counter_t counters[COUNT_OF(pool_figures)]; /* for those that grow */
} server_t;

struct prometheus {
    nanos_t lifetime;
    const char *only;
    server_t *servers;
    size_t count;
    health_t health;
    answer_t stats;
    nanos_t health_taken, stats_taken;
};

static server_t *find(const prometheus_t *metrics, const char *name)
{
    for (size_t i = 0; i < metrics->count; i++)
        if (strcmp(metrics->servers[i].name, name) == 0)
            return &metrics->servers[i];
    return NULL;
}

static server_t *find_or_add(prometheus_t *metrics, const char *name)
{
    server_t *server = find(metrics, name);
    if (server)
        return server;
    metrics->servers = must_grow(metrics->servers, metrics->count, sizeof *metrics->servers);
    metrics->servers[metrics->count] = (server_t){.name = must_copy(bytes_of(name))};
    return &metrics->servers[metrics->count++];
}

prometheus_t *prometheus_new(nanos_t lifetime, const char *only)
{
    prometheus_t *metrics = NEW(prometheus_t);
    metrics->lifetime = lifetime;
    metrics->only = only;
    metrics->health_taken = metrics->stats_taken = LONG_AGO;
    if (only)
        find_or_add(metrics, only);
    return metrics;
}

void prometheus_take_health(prometheus_t *metrics, health_t *health, answer_t *lists, nanos_t now,
                            time_t date)
{
    health_clear(&metrics->health);
    metrics->health = *health;
    metrics->health_taken = now;
    *health = (health_t){0};
    for (size_t i = 0; i < metrics->count; i++)
        metrics->servers[i].health = NULL;
    for (size_t i = 0; i < metrics->health.count; i++) {
        health_server_t *surveyed = &metrics->health.servers[i];
        server_t *server = find_or_add(metrics, surveyed->name);
        progress_take(&server->progress, &lists[i], now);
        if (surveyed->failure.status == BURPMQ_OK) {
            failures_update(&server->failures, surveyed);
            server->health = surveyed;
            server->last_contact = date;
        }
    }
}

static void count(server_t *server, int64_t broker, const json_t *figures)
{
    for (size_t i = 0; i < COUNT_OF(pool_figures); i++)
        if (pool_figures[i].grows)
            counter_follow(&server->counters[i], broker,
                           answer_figure(figures, pool_figures[i].key));
}

void prometheus_take_stats(prometheus_t *metrics, answer_t *stats, nanos_t now)
{
    answer_clear(&metrics->stats);
    metrics->stats = *stats;
    metrics->stats_taken = now;
    *stats = (answer_t){0};
    int64_t broker = json_integer(metrics->stats.json, "instance");
    JSON_FOREACH(figures, json_get(metrics->stats.json, "servers"))
        if (fleet_includes(figures, metrics->only))
            count(find_or_add(metrics, json_text(figures, "name")), broker, figures);
}

static void write_client_metric(series_t series, const client_metric_t *metric,
                                const server_t *server)
{
    series.server = server->name;
    for (size_t i = 0; i < server->health->count; i++) {
        const verdict_t *client = &server->health->clients[i];
        const top_action_t *backup;
        series.client = client->name;
        if (metric->write)
            metric->write(series, client);
        else if ((backup = progress_of(&server->progress, client)))
            metric->write_running(series, backup);
    }
}

static void write_clients(const prometheus_t *metrics, FILE *out)
{
    for (size_t m = 0; m < client_metric_count; m++) {
        const client_metric_t *metric = &client_metrics[m];
        series_t series = page_begin(out, metric->name, metric->type, metric->help);
        for (size_t i = 0; i < metrics->count; i++)
            if (metrics->servers[i].health)
                write_client_metric(series, metric, &metrics->servers[i]);
    }
}

static series_t of_server(series_t series, const server_t *server)
{
    series.server = server->name;
    return series;
}

static void write_counts(const prometheus_t *metrics, FILE *out)
{
    const server_t *servers = metrics->servers;
    series_t series = page_begin(out, "burp_clients", "gauge",
                                 "Clients, less those that are ignored or not selected");
    for (size_t i = 0; i < metrics->count; i++)
        if (servers[i].health)
            page_integer(of_server(series, &servers[i]), (int64_t)servers[i].health->count);

    series = page_begin(out, "burpmq_clients_unselected", "gauge",
                        "Clients that --only, --label or --exclude leaves out");
    for (size_t i = 0; i < metrics->count; i++)
        if (servers[i].health)
            page_integer(of_server(series, &servers[i]), (int64_t)servers[i].health->unselected);
}

static void write_health(const prometheus_t *metrics, FILE *out, bool fresh)
{
    const server_t *servers = metrics->servers;
    series_t series =
        page_begin(out, "burp_up", "gauge", "Whether the server answered a recent survey");
    for (size_t i = 0; i < metrics->count; i++)
        page_integer(of_server(series, &servers[i]), fresh && servers[i].health);

    series = page_begin(out, "burp_last_contact", "gauge",
                        "When the server last answered, in Unix time; 0 if it has not");
    for (size_t i = 0; i < metrics->count; i++)
        page_integer(of_server(series, &servers[i]), servers[i].last_contact);

    if (fresh) {
        write_counts(metrics, out);
        write_clients(metrics, out);
    }
}

/* Prometheus wants base units, the unit in the name, and _total on a counter. */
static void write_figure(const prometheus_t *metrics, FILE *out, size_t which)
{
    const char *key = pool_figures[which].key;
    bool grows = pool_figures[which].grows;
    const char *micro = strstr(key, "_microseconds");
    const char *unit = micro ? "_seconds" : strstr(key, "_budget") ? "_bytes" : "";
    int stem = (int)(micro ? (size_t)(micro - key) : strlen(key));
    char *name = must_format("burpmq_%.*s%s%s", stem, key, unit, grows ? "_total" : "");
    series_t series = page_begin(out, name, grows ? "counter" : "gauge", pool_figures[which].help);
    JSON_FOREACH(figures, json_get(metrics->stats.json, "servers")) {
        const server_t *server = find(metrics, json_text(figures, "name"));
        if (!server || !json_get(figures, key))
            continue;
        double value = (double)(grows ? server->counters[which].total : json_integer(figures, key));
        page_decimal(of_server(series, server), micro ? value / 1e6 : value, micro ? 6 : 0);
    }
    free(name);
}

static void write_pools(const prometheus_t *metrics, FILE *out, bool fresh)
{
    bool up = fresh && metrics->stats.json;
    series_t series = page_begin(out, "burpmq_broker_up", "gauge", "Whether the broker answers");
    fprintf(out, "%s %d\n", series.metric, up);
    if (!up)
        return;
    for (size_t i = 0; i < COUNT_OF(pool_figures); i++)
        write_figure(metrics, out, i);
}

void prometheus_write(const prometheus_t *metrics, FILE *out, nanos_t now)
{
    write_health(metrics, out, now - metrics->health_taken <= metrics->lifetime);
    write_pools(metrics, out, now - metrics->stats_taken <= metrics->lifetime);
}
