#include "client/cli/prometheus.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"
#include "client/cli/fleet.h"
#include "proto/metrics.h"

/* A server is never forgotten, so that it shows as down when the broker is gone or has lost it. */
typedef struct {
    char *name;
    time_t last_contact;           /* 0 before the first */
    const health_server_t *health; /* in the last survey; NULL unless it answered */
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

static server_t *find_or_add(prometheus_t *metrics, const char *name)
{
    for (size_t i = 0; i < metrics->count; i++)
        if (strcmp(metrics->servers[i].name, name) == 0)
            return &metrics->servers[i];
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

void prometheus_take_health(prometheus_t *metrics, health_t *health, nanos_t now, time_t date)
{
    health_clear(&metrics->health);
    metrics->health = *health;
    metrics->health_taken = now;
    *health = (health_t){0};
    for (size_t i = 0; i < metrics->count; i++)
        metrics->servers[i].health = NULL;
    for (size_t i = 0; i < metrics->health.count; i++) {
        const health_server_t *surveyed = &metrics->health.servers[i];
        server_t *server = find_or_add(metrics, surveyed->name);
        if (surveyed->failure.status == BURPMQ_OK) {
            server->health = surveyed;
            server->last_contact = date;
        }
    }
}

void prometheus_take_stats(prometheus_t *metrics, answer_t *stats, nanos_t now)
{
    answer_clear(&metrics->stats);
    metrics->stats = *stats;
    metrics->stats_taken = now;
    *stats = (answer_t){0};
    JSON_FOREACH(server, json_get(metrics->stats.json, "servers"))
        if (fleet_includes(server, metrics->only))
            find_or_add(metrics, json_text(server, "name"));
}

/* One metric, while its samples are being written. */
typedef struct {
    FILE *out;
    const char *name;
} family_t;

static family_t begin(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
    return (family_t){out, name};
}

/* A label must be UTF-8, so other bytes are spelled \xNN. So is the backslash of a name's own
 * "\x": otherwise two names could share a series. */
static void write_label(FILE *out, const char *before, const char *key, const char *value)
{
    fprintf(out, "%s%s=\"", before, key);
    for (bytes_t rest = bytes_of(value); rest.size;) {
        char *printable = text_printable(bytes_take_until(&rest, '\\'));
        for (const char *c = printable; *c; c++) {
            if (*c == '\\' || *c == '"')
                putc('\\', out);
            putc(*c, out);
        }
        free(printable);
        if (bytes_skip(&rest, "\\"))
            fputs(bytes_start_with(rest, "x") ? "\\\\x5c" : "\\\\", out);
    }
    putc('"', out);
}

/* Leaves the braces open for more labels. */
static void open_sample(family_t family, const char *server, const verdict_t *client)
{
    fputs(family.name, family.out);
    write_label(family.out, "{", "server", server);
    if (client)
        write_label(family.out, ",", "name", client->name);
}

/* A negative value is unknown, and has no sample. */
static void sample(family_t family, const char *server, const verdict_t *client, int64_t value)
{
    if (value < 0)
        return;
    open_sample(family, server, client);
    fprintf(family.out, "} %" PRId64 "\n", value);
}

static void sample_choice(family_t family, const char *server, const verdict_t *client,
                          const char *key, const char *choice, const char *chosen)
{
    open_sample(family, server, client);
    fprintf(family.out, ",%s=\"%s\"} %d\n", key, choice, strcmp(choice, chosen) == 0);
}

/* X(name, its value for `client`, description). Names in burp_ match svalouch/burp_exporter. */
#define CLIENT_GAUGES(X)                                                              \
    X(burp_client_backup_num, client->number ? client->number : -1,                   \
      "Number of the last finished backup")                                           \
    X(burp_client_backup_timestamp, client->number ? client->timestamp : -1,          \
      "When the last finished backup began, in Unix time")                            \
    X(burp_client_backup_has_in_progress, client->unfinished,                         \
      "Whether there is an unfinished backup, running or abandoned")                  \
    X(burpmq_client_backup_files, client->files, "Files in the last finished backup") \
    X(burpmq_client_backup_bytes, client->bytes, "Size of the last finished backup")  \
    X(burpmq_client_severity, severity_code(client->severity),                        \
      "As burpmq check exits: 0 OK, 1 warning, 2 critical, 3 unknown")

#define X(name, value, description)                                                        \
    static void write_##name(family_t family, const char *server, const verdict_t *client) \
    {                                                                                      \
        sample(family, server, client, value);                                             \
    }
CLIENT_GAUGES(X)
#undef X

static void write_run_status(family_t family, const char *server, const verdict_t *client)
{
    static const char *const choices[] = {"idle", "running", "client crashed", "server crashed"};
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        sample_choice(family, server, client, "run_status", choices[i], client->run_status);
}

static void write_state(family_t family, const char *server, const verdict_t *client)
{
    for (verdict_state_t state = 0; state < VERDICT_STATE_COUNT; state++)
        sample_choice(family, server, client, "state", verdict_state_name(state),
                      verdict_state_name(client->state));
}

static const struct {
    const char *name;
    void (*write)(family_t family, const char *server, const verdict_t *client);
    const char *help;
} client_gauges[] = {
    {"burp_client_run_status", write_run_status, "1 for the run_status that burp gives the client"},
    {"burpmq_client_state", write_state, "1 for the state that burpmq clients shows"},
#define X(name, value, description) {#name, write_##name, description},
    CLIENT_GAUGES(X)
#undef X
};

static void write_clients(const prometheus_t *metrics, FILE *out)
{
    family_t family =
        begin(out, "burp_clients", "gauge", "Clients, less those that are ignored or not selected");
    const server_t *servers = metrics->servers;
    for (size_t s = 0; s < metrics->count; s++)
        if (servers[s].health)
            sample(family, servers[s].name, NULL, (int64_t)servers[s].health->count);

    for (size_t g = 0; g < COUNT_OF(client_gauges); g++) {
        family = begin(out, client_gauges[g].name, "gauge", client_gauges[g].help);
        for (size_t s = 0; s < metrics->count; s++)
            for (size_t c = 0; servers[s].health && c < servers[s].health->count; c++)
                client_gauges[g].write(family, servers[s].name, &servers[s].health->clients[c]);
    }
}

static void write_health(const prometheus_t *metrics, FILE *out, bool fresh)
{
    family_t family = begin(out, "burp_up", "gauge", "Whether the server answered a recent survey");
    for (size_t i = 0; i < metrics->count; i++)
        sample(family, metrics->servers[i].name, NULL, fresh && metrics->servers[i].health);

    family = begin(out, "burp_last_contact", "gauge",
                   "When the server last answered, in Unix time; 0 if it has not");
    for (size_t i = 0; i < metrics->count; i++)
        sample(family, metrics->servers[i].name, NULL, metrics->servers[i].last_contact);

    if (fresh)
        write_clients(metrics, out);
}

/* Prometheus wants base units, the unit in the name, and _total on a counter. */
static void write_figure(const prometheus_t *metrics, FILE *out, const char *key, bool grows,
                         const char *help)
{
    const char *micro = strstr(key, "_microseconds");
    const char *unit = micro ? "_seconds" : strstr(key, "_budget") ? "_bytes" : "";
    int stem = (int)(micro ? (size_t)(micro - key) : strlen(key));
    char *name = must_format("burpmq_%.*s%s%s", stem, key, unit, grows ? "_total" : "");
    family_t family = begin(out, name, grows ? "counter" : "gauge", help);
    JSON_FOREACH(server, json_get(metrics->stats.json, "servers")) {
        if (!fleet_includes(server, metrics->only))
            continue;
        open_sample(family, json_text(server, "name"), NULL);
        double value = (double)json_integer(server, key);
        fprintf(out, "} %.*f\n", micro ? 6 : 0, micro ? value / 1e6 : value);
    }
    free(name);
}

static void write_pools(const prometheus_t *metrics, FILE *out, bool fresh)
{
    bool up = fresh && metrics->stats.json;
    family_t family = begin(out, "burpmq_broker_up", "gauge", "Whether the broker answers");
    fprintf(out, "%s %d\n", family.name, up);
    if (!up)
        return;
    write_figure(metrics, out, "workers", false, "Workers that are connected");
#define X(name, grows, description) write_figure(metrics, out, #name, grows, description);
    METRICS(X)
#undef X
}

void prometheus_write(const prometheus_t *metrics, FILE *out, nanos_t now)
{
    write_health(metrics, out, now - metrics->health_taken <= metrics->lifetime);
    write_pools(metrics, out, now - metrics->stats_taken <= metrics->lifetime);
}
