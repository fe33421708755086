#include "client/cli/report/history.h"

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"
#include "client/cli/answer.h"

history_t *history_new(const char *name, const period_t *period, bool drawn)
{
    history_t *history = NEW(history_t);
    *history = (history_t){
        .name = bytes_of(must_copy(bytes_of(name))), .totals = TOTALS_NONE, .last_failure = -1};
    if (drawn) {
        history->days = must(calloc(period->days, sizeof *history->days));
        history->columns = must(calloc(period->columns, sizeof *history->columns));
        for (size_t i = 0; i < period->columns; i++)
            history->columns[i].longest = -1;
    }
    return history;
}

void history_destroy(history_t **history_p)
{
    history_t *history = *history_p;
    if (!history)
        return;
    free((char *)history->name.data);
    free(history->cause);
    free(history->ids);
    free(history->days);
    free(history->columns);
    free(history);
    *history_p = NULL;
}

/* False if it was there already. */
static bool insert_id(history_t *history, uint64_t id)
{
    size_t count = (size_t)totals_attempts(&history->totals), low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (history->ids[middle] == id)
            return false;
        if (history->ids[middle] < id)
            low = middle + 1;
        else
            high = middle;
    }
    history->ids = must_grow(history->ids, count, sizeof id);
    memmove(&history->ids[low + 1], &history->ids[low], (count - low) * sizeof id);
    history->ids[low] = id;
    return true;
}

static bool is_before(backup_size_t a, backup_size_t b)
{
    return a.ended != b.ended ? a.ended < b.ended : a.number < b.number;
}

static void count_success(history_t *history, column_t *column, const json_t *event)
{
    backup_size_t backup = {json_integer(event, "time"), json_integer(event, "backup"),
                            answer_figure(event, "bytes")};
    int64_t seconds = answer_figure(event, "seconds");
    totals_add(&history->totals, &(totals_t){.succeeded = 1,
                                             .unmeasured = backup.bytes < 0 || seconds < 0,
                                             .last_good = answer_figure(event, "timestamp"),
                                             .bytes = -1,
                                             .timed = seconds >= 0,
                                             .seconds = MAX(seconds, 0),
                                             .longest = seconds});
    column->succeeded++;
    column->longest = MAX(column->longest, seconds);
    if (backup.bytes < 0)
        return;
    if (!history->first.ended || is_before(backup, history->first))
        history->first = backup;
    if (is_before(history->last, backup))
        history->last = backup;
    if (is_before(column->last, backup))
        column->last = backup;
}

static void count_failure(history_t *history, column_t *column, const json_t *event)
{
    history->totals.failed++;
    column->failed++;
    int64_t moment = json_integer(event, "time");
    if (moment < history->last_failure)
        return;
    history->last_failure = moment;
    free(history->cause);
    history->cause = must_copy(bytes_of(json_text(event, "note")));
}

void history_count(history_t *history, const period_t *period, const json_t *event, bool succeeded)
{
    int64_t moment = json_integer(event, "time");
    if (moment < period->since || moment > period->until ||
        !insert_id(history, table_hash(bytes_of(json_text(event, "id")))))
        return;
    column_t undrawn = {0}, *column = &undrawn;
    if (history->days && moment >= period->midnights[0]) {
        size_t day = period_day_of(period, moment);
        history->days[day] =
            (uint8_t)(history->days[day] | (succeeded ? DAY_SUCCEEDED : DAY_FAILED));
        column = &history->columns[period_column_of(period, day)];
    }
    if (succeeded)
        count_success(history, column, event);
    else
        count_failure(history, column, event);
}

/* A removed client is no longer protected, so it adds nothing to a server's size or growth. */
void history_finish(history_t *history)
{
    const verdict_t *verdict = history->verdict;
    totals_t *totals = &history->totals;
    if (!verdict)
        return;
    totals->clients = 1;
    totals->problems = verdict->severity != SEVERITY_OK;
    totals->last_good = verdict->number ? verdict->timestamp : -1;
    totals->bytes = verdict->bytes;
    totals->has_growth = is_before(history->first, history->last);
    totals->growth = history->last.bytes - history->first.bytes;
}

const char *history_state(const history_t *history)
{
    return history->verdict ? history->verdict->state_name : "removed";
}

const char *history_note(const history_t *history)
{
    return history->verdict ? history->verdict->note : "";
}

char *history_labels(const history_t *history)
{
    json_t *labels = json_parse(bytes_of(history->verdict ? history->verdict->labels : "[]"));
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    JSON_FOREACH(label, labels)
        fprintf(out, "%.*s%s", BYTES_ARGS(label->value), label->next ? ", " : "");
    fclose(out);
    json_destroy(&labels);
    return must(text);
}
