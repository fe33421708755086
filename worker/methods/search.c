#include "worker/methods/search.h"

#include <inttypes.h>

#include "proto/flags.h"
#include "worker/catalog/planner.h"

#define UNMOUNTED "burp lists none of the backups that it had. Is burp's storage mounted?"

struct search {
    search_context_t *context;
    needs_t needs;
    enum {
        UNLISTED,
        PRESUMED, /* the needs come from the inventory */
        OUTDATED, /* they are from before a wait */
        LISTED,
    } listing;
    waiter_t *waiter;
    demand_t demand;
    reading_t *reading;
    bool has_rows;
    bool has_met_damage;
    bool has_ended;
};

static const client_record_t *record_of(const search_t *search)
{
    return inventory_find(search->context->request->backend->inventory, search->needs.burp_client);
}

static void resume(search_t *search, nanos_t now)
{
    search->context->resume(search->context->arg, now);
}

/* With a reason, the client's backups are not known. */
static void end(search_t *search, const char *reason)
{
    printout_t rows;
    if (reason)
        needs_print_unknown(printout_open(&rows), &search->needs, reason);
    else
        needs_print_missing(printout_open(&rows), &search->needs);
    printout_close(&rows, search->context->rows);
    search->has_ended = true;
}

static problem_t *fail(search_t *search, status_t status)
{
    search->has_ended = true;
    search->context->status = status;
    return &search->context->problem;
}

static void take_listing(search_t *search, bytes_t reply)
{
    json_t *json = json_parse(reply);
    backup_set_t listed = {0};
    JSON_FOREACH(backup, json_get(reply_row(json), "backups"))
        if (reply_key(backup).number && backup_is_finished(backup))
            backup_set_add(&listed, reply_key(backup));
    json_destroy(&json);
    search->listing = LISTED;
    uint32_t absent = needs_choose(&search->needs, search->context->spec, &listed);
    const client_record_t *record = record_of(search);
    if (absent)
        problem_set(fail(search, STATUS_NOT_FOUND), "%s has no finished backup %" PRIu32,
                    search->needs.burp_client.data, absent);
    else if (record && record_may_be_unmounted(record, !listed.count))
        end(search, UNMOUNTED);
    backup_set_clear(&listed);
}

static void on_listed(void *arg, const fetch_result_t *result, nanos_t now)
{
    search_t *search = arg;
    bool is_gone = result->status == STATUS_NOT_FOUND;
    if (result->status == STATUS_OK)
        take_listing(search, blob_bytes(result->reply));
    else if (is_gone && !search->context->request->burp_client.size)
        search->has_ended = true;
    else if (is_gone || result->status == STATUS_UNAVAILABLE)
        problem_set(fail(search, result->status), "%s", result->text);
    else
        end(search, result->text);
    resume(search, now);
}

static search_state_t list(search_t *search, nanos_t now)
{
    static const fetch_handlers_t handlers = {on_listed};
    const request_t *request = search->context->request;
    fetch_spec_t spec = {
        .query = {QUERY_CLIENT, search->needs.burp_client},
        .not_before = now,
        .flow = request->flow,
        .priority = request->priority,
        .purpose = FOR_INDEX,
        .handlers = &handlers,
        .arg = search,
    };
    fetch(request->backend->sources.fetcher, &spec, &search->waiter, now);
    return SEARCH_WORKING;
}

static void on_demand_decided(void *arg, status_t status, const char *text, nanos_t now)
{
    search_t *search = arg;
    search->context->catalogued++;
    search->listing = OUTDATED;
    resume(search, now);
}

/* Rows that have been sent can't be taken back, so only a search without any starts again. */
static void recover(search_t *search)
{
    catalog_discard(search->needs.catalog, search->needs.burp_client);
    if (search->has_rows || search->has_met_damage) {
        needs_give_up(&search->needs, "the catalog was damaged. Ask again to have it rebuilt");
        end(search, NULL);
    }
    search->has_met_damage = true;
}

static void on_slice(void *arg, const slice_t *slice, nanos_t now)
{
    search_t *search = arg;
    bool goes_on = false;
    if (slice->outcome == SLICE_DAMAGED) {
        recover(search);
    } else if (slice->outcome == SLICE_UNREADABLE) {
        needs_give_up(&search->needs, slice->problem.text);
        end(search, NULL);
    } else if (slice->rows->size && search->listing == PRESUMED) {
        search->listing = UNLISTED;
    } else if (slice->outcome == SLICE_NO_SUCH_PATH) {
        const question_t *question = &search->context->spec->question;
        problem_set(fail(search, STATUS_NOT_FOUND), "%s %.*s",
                    question->backups[1] ? "neither backup has" : "the backup has no",
                    BYTES_ARGS(question->text));
    } else {
        blob_add(search->context->rows, blob_bytes(slice->rows));
        search->has_rows |= slice->rows->size > 0;
        goes_on = slice->outcome == SLICE_MORE;
        if (!goes_on)
            end(search, NULL);
    }
    if (!goes_on)
        reading_destroy(&search->reading);
    resume(search, now);
}

static search_state_t begin_reading(search_t *search)
{
    const search_context_t *context = search->context;
    backup_set_t met = needs_met(&search->needs);
    bool needs_all = context->spec->question.backups[0];
    if (met.count && (!needs_all || met.count == search->needs.backups.count)) {
        reading_spec_t spec = {
            .question = &context->spec->question,
            .server = context->request->backend->sources.context->settings->worker.server,
            .burp_client = search->needs.burp_client,
            .backups = &met,
            .done = on_slice,
            .arg = search,
        };
        search->reading = catalog_read(search->needs.catalog, &spec);
        reading_continue(search->reading);
    } else {
        end(search, NULL);
    }
    backup_set_clear(&met);
    return search->has_ended ? SEARCH_ENDED : SEARCH_WORKING;
}

search_state_t search_step(search_t *search, nanos_t now)
{
    if (search->has_ended)
        return SEARCH_ENDED;
    if (search->reading) {
        reading_continue(search->reading);
        return SEARCH_WORKING;
    }
    if (search->listing == UNLISTED || (search->listing == PRESUMED && search_backlog(search)))
        return list(search, now);
    if (needs_next(&search->needs, search->context->spec->waits, &search->demand.key, now)) {
        search->demand.backlog = search_backlog(search) + search->context->expected;
        catalog_demand(search->needs.catalog, &search->demand);
        return SEARCH_CATALOGUING;
    }
    return search->listing == OUTDATED ? list(search, now) : begin_reading(search);
}

search_t *search_new(search_context_t *context, const char *burp_client, bool trusts_inventory)
{
    search_t *search = NEW(search_t);
    *search = (search_t){
        .context = context,
        .needs = {context->request->backend->catalog, bytes_of(burp_client)},
        .demand = {{on_demand_decided, search},
                   bytes_of(burp_client),
                   .priority = context->request->priority},
    };
    const client_record_t *record = record_of(search);
    if (!query_check_client(bytes_of(burp_client), &(problem_t){0})) {
        search->has_ended = true;
        if (record && record->history.latest.number)
            end(search, UNASKABLE);
    } else if (trusts_inventory && record && record_lists_backups(record) &&
               record->history.latest.number && !record->attempts.unfinished.number &&
               !record->attempts.backing_up) {
        backup_set_t listed = record_backups(record);
        needs_choose(&search->needs, context->spec, &listed);
        backup_set_clear(&listed);
        search->listing = PRESUMED;
    }
    return search;
}

void search_destroy(search_t **search)
{
    if (!*search)
        return;
    fetch_cancel(&(*search)->waiter);
    waitlist_leave(&(*search)->demand.wakeup);
    reading_destroy(&(*search)->reading);
    needs_clear(&(*search)->needs);
    free(*search);
    *search = NULL;
}

size_t search_backlog(const search_t *search)
{
    return needs_count_lacking(&search->needs);
}
