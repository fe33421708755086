/* failure: a burp client's last failed attempt, with the log that burp may have deleted. */
#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "worker/methods/params.h"
#include "worker/methods/survey.h"

typedef struct {
    survey_t survey;
    backup_key_t key;
    char *cause;
    disk_read_t *read;
} failure_t;

static void answer(request_t *request, bytes_t log, nanos_t now)
{
    const failure_t *failure = request->data;
    printout_t reply;
    FILE *out = printout_open(&reply);
    fprintf(out, "{\"number\":%" PRIu32, failure->key.number);
    json_write_figure(out, "timestamp", failure->key.timestamp ? failure->key.timestamp : -1);
    fputs(",\"cause\":", out);
    json_write_string(out, bytes_of(failure->cause));
    fputs(",\"lines\":[", out);
    while (log.size) {
        json_write_string(out, bytes_take_until(&log, '\n'));
        bytes_skip(&log, "\n");
        fputs(log.size ? "," : "", out);
    }
    fputs("]}", out);
    method_answer(request, &reply, now, now);
}

static void on_read(void *request, char **logs, nanos_t now)
{
    answer(request, bytes_of(logs[0]), now);
}

static void on_surveyed(request_t *request, nanos_t now)
{
    inventory_t *inventory = request->backend->inventory;
    const client_record_t *record = inventory_find(inventory, request->burp_client);
    const last_failure_t *last = &record->attempts.failure;
    if (!last->confirmed) {
        bool knows = !record->unsettled_since || record->has_evidence;
        problem_t problem;
        problem_set(&problem,
                    knows ? "burpmq has seen no failed attempt of %s"
                          : "the deadline passed before the backups of %s had been read",
                    record->name.data);
        request_fail(request, knows ? STATUS_NOT_FOUND : STATUS_TIMEOUT, problem.text, now);
        return;
    }
    failure_t *failure = request->data;
    failure->key = last->key;
    failure->cause = must_format("%s", last->cause);
    if (last->log)
        answer(request, blob_bytes(last->log), now);
    else
        disk_read(inventory_disk(inventory), STORED_LOG, record->name, &last->key, 1, on_read,
                  request, &failure->read);
}

static void start(request_t *request, nanos_t now)
{
    problem_t problem = {"the method needs a client"};
    if (request->burp_client.size && params_check_none(request->params, &problem))
        survey_start(&((failure_t *)request->data)->survey, request, SURVEY_SETTLED, on_surveyed,
                     now);
    else
        request_fail(request, STATUS_BAD_QUERY, problem.text, now);
}

static void stop(request_t *request)
{
    failure_t *failure = request->data;
    survey_cancel(&failure->survey);
    disk_read_cancel(&failure->read);
    free(failure->cause);
}

static const char *explain_delay(const request_t *request)
{
    return ((failure_t *)request->data)->read ? READING_DISK : survey_explain(request);
}

const handler_t method_failure = {sizeof(failure_t), start, stop, explain_delay};
