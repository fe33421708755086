/* backups: a burp client's backups with their figures. burp says which backups there are, the
 * inventory has the figures, and burp is asked for any that it lacks. */
#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "proto/flags.h"
#include "worker/methods/params.h"
#include "worker/methods/survey.h"

enum { ASKS_MAX = 4 };

typedef struct {
    const json_t *backup;
    enum { ROW_BARE, ROW_WANTED, ROW_FILLED } state;
    figures_t figures;
    char *counters;
    status_t status; /* why a row that was wanted is bare */
    char *message;
} row_t;

typedef struct {
    request_t *request;
    row_t *row;
    waiter_t *waiter;
} ask_t;

typedef struct {
    bool wants_counters;
    int64_t limit;

    survey_t survey;
    lookup_t lookup;
    blob_t *listing;
    json_t *json;
    nanos_t asked_at;

    row_t *rows;
    size_t count;
    size_t next; /* the rows before it have been asked for, or need not be */
    disk_read_t *read;
    ask_t asks[ASKS_MAX];
    alarm_t time_limit;
} backups_t;

static void print_list(FILE *out, const char *name, const json_t *list)
{
    fprintf(out, ",\"%s\":", name);
    bytes_t text = list && list->type == JSON_ARRAY ? list->span : bytes_of("[]");
    fwrite(text.data, 1, text.size, out);
}

static void print_row(FILE *out, const row_t *row)
{
    backup_key_t key = reply_key(row->backup);
    figures_t figures = row->state == ROW_FILLED ? row->figures : NO_FIGURES;
    fprintf(out, "{\"number\":%" PRIu32 ",\"timestamp\":%" PRId64, key.number, key.timestamp);
    print_list(out, "flags", json_get(row->backup, "flags"));
    print_list(out, "logs", json_get(json_get(row->backup, "logs"), "list"));
    figures_print(out, &figures);
    if (row->counters)
        fprintf(out, ",\"counters\":%s", row->counters);
    if (row->state == ROW_WANTED || row->message) {
        fprintf(out, ",\"error\":\"%s\",\"message\":",
                status_name(row->message ? row->status : STATUS_TIMEOUT));
        json_write_string(out,
                          bytes_of(row->message ? row->message : "they have not been read yet"));
    }
    putc('}', out);
}

static void answer(void *arg, nanos_t now)
{
    request_t *request = arg;
    const backups_t *backups = request->data;
    printout_t reply;
    FILE *out = printout_open(&reply);
    fputs("{\"backups\":[", out);
    for (size_t i = 0; i < backups->count; i++) {
        fputs(i ? "," : "", out);
        print_row(out, &backups->rows[i]);
    }
    fputs("]}", out);
    method_answer(request, &reply, backups->asked_at, now);
}

static void ask_for_more(request_t *request, nanos_t now);

static void fill_row(request_t *request, row_t *row, bytes_t reply, nanos_t now)
{
    char *counters = NULL;
    backup_stats_t stats = backup_stats_read(reply, &counters);
    backup_key_t key = reply_key(row->backup);
    if (!stats.whole || stats.timestamp != key.timestamp) {
        free(counters);
        return;
    }
    row->state = ROW_FILLED;
    row->figures = stats.figures;
    if (((backups_t *)request->data)->wants_counters)
        row->counters = must_format("%s", counters);
    if (backup_is_finished(row->backup))
        inventory_add_figures(request->backend->inventory, request->burp_client, key, stats.figures,
                              counters, now);
    else
        free(counters);
}

static void on_stats(void *arg, const fetch_result_t *result, nanos_t now)
{
    ask_t *ask = arg;
    ask->row->state = ROW_BARE;
    if (result->status == STATUS_OK) {
        fill_row(ask->request, ask->row, blob_bytes(result->reply), now);
    } else if (result->status != STATUS_NOT_FOUND) { /* or else it has just been deleted */
        ask->row->status = result->status;
        ask->row->message = must_format("%s", result->text);
    }
    ask_for_more(ask->request, now);
}

static void ask_for_more(request_t *request, nanos_t now)
{
    static const fetch_handlers_t handlers = {on_stats};
    backups_t *backups = request->data;
    bool is_waiting = false;
    for (ask_t *ask = backups->asks; ask < backups->asks + ASKS_MAX; ask++) {
        while (backups->next < backups->count && backups->rows[backups->next].state != ROW_WANTED)
            backups->next++;
        if (!ask->waiter && backups->next < backups->count) {
            *ask = (ask_t){request, &backups->rows[backups->next++]};
            query_t query = {QUERY_LOG, request->burp_client, reply_key(ask->row->backup).number,
                             bytes_of("backup_stats")};
            fetch_spec_t spec = {query,
                                 request->not_before,
                                 request->flow,
                                 request->priority,
                                 .handlers = &handlers,
                                 .arg = ask};
            fetch(request->backend->sources.fetcher, &spec, &ask->waiter, now);
        }
        is_waiting |= ask->waiter != NULL;
    }
    if (!is_waiting)
        answer(request, now);
}

static void on_counters(void *arg, char **counters, nanos_t now)
{
    request_t *request = arg;
    backups_t *backups = request->data;
    for (row_t *row = backups->rows; row < backups->rows + backups->count; row++) {
        if (row->state != ROW_FILLED)
            continue;
        row->counters = *counters;
        row->state = *counters ? ROW_FILLED : ROW_WANTED;
        *counters++ = NULL;
    }
    ask_for_more(request, now);
}

static void fill_from_inventory(request_t *request, nanos_t now)
{
    backups_t *backups = request->data;
    inventory_t *inventory = request->backend->inventory;
    backup_key_t *keys = must(calloc(backups->count + 1, sizeof *keys));
    size_t known = 0;
    for (size_t i = 0; i < backups->count; i++) {
        row_t *row = &backups->rows[i];
        backup_key_t key = reply_key(row->backup);
        const figures_t *figures = inventory_figures(inventory, request->burp_client, key);
        if (row->state == ROW_WANTED && figures) {
            row->state = ROW_FILLED;
            row->figures = *figures;
            keys[known++] = key;
        }
    }
    backups->time_limit = (alarm_t){answer, request};
    timers_set(request->backend->sources.context->timers, &backups->time_limit,
               survey_time_limit(request));
    if (backups->wants_counters && known)
        disk_read(inventory_disk(inventory), STORED_COUNTERS, request->burp_client, keys, known,
                  on_counters, request, &backups->read);
    else
        ask_for_more(request, now);
    free(keys);
}

static void on_listing(void *arg, const lookup_result_t *result, nanos_t now)
{
    request_t *request = arg;
    backups_t *backups = request->data;
    if (result->status != STATUS_OK) {
        request_fail(request, result->status, result->text, now);
        return;
    }
    producer_t *reply = result->reply;
    backups->listing = blob_share(reply->source); /* a c:X is never spliced */
    producer_destroy(&reply);
    backups->json = json_parse(blob_bytes(backups->listing));
    backups->asked_at = result->asked_at;
    int64_t wanted = 0;
    JSON_FOREACH(backup, json_get(reply_row(backups->json), "backups")) {
        bool is_wanted =
            reply_has_stats(backup) && reply_key(backup).number && wanted++ < backups->limit;
        backups->rows = must_grow(backups->rows, backups->count, sizeof(row_t));
        backups->rows[backups->count++] = (row_t){backup, is_wanted ? ROW_WANTED : ROW_BARE};
    }
    /* burp lists no backups for a client that the monitor may not see. */
    survey_start(&backups->survey, request, backups->count ? SURVEY_LOADED : SURVEY_LISTED,
                 fill_from_inventory, now);
}

static void start(request_t *request, nanos_t now)
{
    backups_t *backups = request->data;
    backups->limit = INT64_MAX;
    const param_t params[] = {
        {"counters", &backups->wants_counters, PARAM_FLAG},
        {"limit", &backups->limit, PARAM_COUNT},
        {0},
    };
    problem_t problem;
    if (query_check_client(request->burp_client, &problem) &&
        params_check(request->params, params, &problem))
        method_look_up(request, &backups->lookup,
                       (lookup_spec_t){{QUERY_CLIENT, request->burp_client}, .done = on_listing},
                       now);
    else
        request_fail(request, STATUS_BAD_QUERY, problem.text, now);
}

static void stop(request_t *request)
{
    backups_t *backups = request->data;
    survey_cancel(&backups->survey);
    lookup_cancel(&backups->lookup);
    disk_read_cancel(&backups->read);
    timers_cancel(request->backend->sources.context->timers, &backups->time_limit);
    for (size_t i = 0; i < ASKS_MAX; i++)
        fetch_cancel(&backups->asks[i].waiter);
    for (size_t i = 0; i < backups->count; i++) {
        free(backups->rows[i].counters);
        free(backups->rows[i].message);
    }
    free(backups->rows);
    json_destroy(&backups->json);
    blob_release(&backups->listing);
}

static const char *explain_delay(const request_t *request)
{
    const backups_t *backups = request->data;
    return backups->listing ? survey_explain(request)
                            : method_explain_lookup(request, &backups->lookup);
}

const handler_t method_backups = {sizeof(backups_t), start, stop, explain_delay};
