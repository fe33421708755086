#include "client/cli/health/verdict.h"

#include "base/runtime/alloc.h"
#include "client/cli/answer.h"

static const char *const state_names[VERDICT_STATE_COUNT] = {
    [VERDICT_GOOD] = "good",     [VERDICT_OLD] = "old",         [VERDICT_EMPTY] = "empty",
    [VERDICT_NEVER] = "never",   [VERDICT_RUNNING] = "running", [VERDICT_FAILED] = "failed",
    [VERDICT_SHRUNK] = "shrunk", [VERDICT_UNKNOWN] = "unknown",
};

static const struct {
    const char *name;
    int code;
} severities[] = {
    [SEVERITY_OK] = {"ok", 0},
    [SEVERITY_WARNING] = {"warning", 1},
    [SEVERITY_CRITICAL] = {"critical", 2},
    [SEVERITY_UNKNOWN] = {"unknown", 3},
};

verdict_state_t verdict_state_of(const json_t *row)
{
    const char *name = json_text(row, "state");
    for (verdict_state_t state = 0; state < VERDICT_STATE_COUNT; state++)
        if (strcmp(name, state_names[state]) == 0)
            return state;
    return VERDICT_UNKNOWN;
}

severity_t verdict_severity_of(const json_t *row)
{
    const char *name = json_text(row, "severity");
    for (severity_t severity = 0; severity < COUNT_OF(severities); severity++)
        if (strcmp(name, severities[severity].name) == 0)
            return severity;
    return SEVERITY_UNKNOWN;
}

static char *copy_text(const json_t *row, const char *key)
{
    return must_copy(bytes_of(json_text(row, key)));
}

verdict_t verdict_read(const json_t *row)
{
    const json_t *labels = json_get(row, "labels"), *age = json_get(row, "verdict_age");
    const json_t *backup = json_get(row, "last_backup"), *unfinished = json_get(row, "unfinished");
    return (verdict_t){
        .name = copy_text(row, "name"),
        .note = copy_text(row, "note"),
        .run_status = copy_text(row, "run_status"),
        .labels = must_copy(json_first(labels) ? labels->span : bytes_of("[]")),
        .state_name = copy_text(row, "state"),
        .state = verdict_state_of(row),
        .severity = verdict_severity_of(row),
        .warn = answer_figure(row, "warn"),
        .crit = answer_figure(row, "crit"),
        .verdict_age = age && age->type == JSON_NUMBER ? strtod(age->value.data, NULL) : -1,
        .unfinished = unfinished && bytes_are(unfinished->value, "true"),
        .failures = answer_figure(row, "failures"),
        .counted_by = answer_figure(row, "counted_by"),
        .number = json_integer(backup, "number"),
        .timestamp = json_integer(backup, "timestamp"),
        .ended = json_integer(backup, "ended"),
        .files = answer_figure(backup, "files"),
        .bytes = answer_figure(backup, "bytes"),
        .received = answer_figure(backup, "received"),
        .seconds = answer_figure(backup, "seconds"),
        .warnings = answer_figure(backup, "warnings"),
    };
}

void verdict_clear(verdict_t *verdict)
{
    free(verdict->name);
    free(verdict->note);
    free(verdict->run_status);
    free(verdict->labels);
    free(verdict->state_name);
    *verdict = (verdict_t){0};
}

const char *verdict_state_name(verdict_state_t state)
{
    return state_names[state];
}

const char *severity_name(severity_t severity)
{
    return severities[severity].name;
}

int severity_code(severity_t severity)
{
    return severities[severity].code;
}
