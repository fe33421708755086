#include "client/cli/exporter/client_metrics.h"

/* X(name, its value for `client`, description). Names in burp_ match svalouch/burp_exporter. */
#define GAUGES(X)                                                                              \
    X(burp_client_backup_num, client->number ? client->number : -1,                            \
      "Number of the last finished backup")                                                    \
    X(burp_client_backup_timestamp, client->number ? client->timestamp : -1,                   \
      "When the last finished backup began, in Unix time")                                     \
    X(burp_client_backup_has_in_progress, client->unfinished,                                  \
      "Whether there is an unfinished backup, running or abandoned")                           \
    X(burpmq_client_backup_end_timestamp_seconds, client->number ? client->ended : -1,         \
      "When the last finished backup ended, in Unix time")                                     \
    X(burpmq_client_backup_duration_seconds, client->seconds,                                  \
      "How long the last finished backup took")                                                \
    X(burpmq_client_backup_files, client->files, "Files in the last finished backup")          \
    X(burpmq_client_backup_bytes, client->bytes, "Size of the last finished backup")           \
    X(burpmq_client_backup_received_bytes, client->received,                                   \
      "What the client sent for the last finished backup")                                     \
    X(burpmq_client_backup_warnings, client->warnings, "Warnings in the last finished backup") \
    X(burpmq_client_warn_seconds, client->warn, "The age beyond which the last backup is old") \
    X(burpmq_client_crit_seconds, client->crit, "The age beyond which the client is critical") \
    X(burpmq_client_severity, severity_code(client->severity),                                 \
      "As burpmq check exits: 0 OK, 1 warning, 2 critical, 3 unknown")

#define X(name, value, description)                                    \
    static void write_##name(series_t series, const verdict_t *client) \
    {                                                                  \
        page_integer(series, value);                                   \
    }
GAUGES(X)
#undef X

static void write_failures(series_t series, const verdict_t *client)
{
    page_integer(series, client->failures);
}

static void write_run_status(series_t series, const verdict_t *client)
{
    static const char *const choices[] = {"idle", "running", "client crashed", "server crashed"};
    bool known = false;
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        bool chosen = strcmp(choices[i], client->run_status) == 0;
        page_flag(series, "run_status", choices[i], chosen);
        known |= chosen;
    }
    page_flag(series, "run_status", "unknown", !known);
}

static void write_state(series_t series, const verdict_t *client)
{
    for (verdict_state_t state = 0; state < VERDICT_STATE_COUNT; state++)
        page_flag(series, "state", verdict_state_name(state), state == client->state);
}

static void write_info(series_t series, const verdict_t *client)
{
    json_t *labels = json_parse(bytes_of(client->labels));
    page_list(series, "labels", labels);
    json_destroy(&labels);
}

static void write_phase(series_t series, const top_action_t *backup)
{
    page_flag(series, "phase", backup->phase, true);
}

static void write_ratio(series_t series, const top_action_t *backup)
{
    page_decimal(series, (double)backup->percent / 100, 2);
}

static void write_bytes(series_t series, const top_action_t *backup)
{
    page_integer(series, backup->bytes);
}

static void write_elapsed(series_t series, const top_action_t *backup)
{
    page_integer(series, backup->elapsed_seconds);
}

static void write_quiet(series_t series, const top_action_t *backup)
{
    page_integer(series, backup->quiet_seconds);
}

const client_metric_t client_metrics[] = {
    {"burp_client_run_status", "gauge", "1 for the run_status that burp gives the client",
     write_run_status},
    {"burpmq_client_state", "gauge", "1 for the state that burpmq clients shows", write_state},
    {"burpmq_client_info", "gauge", "Always 1, with the client's labels in burp", write_info},
    {"burpmq_client_failures_total", "counter",
     "Attempts that have failed since the exporter started", write_failures},
    {"burpmq_client_running_info", "gauge", "Always 1, with the phase of the running backup",
     .write_running = write_phase},
    {"burpmq_client_running_ratio", "gauge",
     "How much of burp's estimate the running backup has done", .write_running = write_ratio},
    {"burpmq_client_running_bytes", "gauge", "Size of the running backup so far",
     .write_running = write_bytes},
    {"burpmq_client_running_seconds", "gauge", "How long the running backup has taken",
     .write_running = write_elapsed},
    {"burpmq_client_running_quiet_seconds", "gauge",
     "Time since the running backup's counters last moved", .write_running = write_quiet},
#define X(name, value, description) {#name, "gauge", description, write_##name},
    GAUGES(X)
#undef X
};

const size_t client_metric_count = COUNT_OF(client_metrics);
