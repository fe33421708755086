#include "client/cli/report/site.h"

#include "base/runtime/alloc.h"
#include "proto/event_type.h"

/* A journal always trails the clock by a poll, which takes about a minute on the largest fleets. */
enum { LAG_SECONDS_MAX = 120 };

static history_t *find_or_add(site_t *site, const char *name)
{
    bytes_t key = bytes_of(name);
    history_t *client = zhashx_lookup(site->by_name, &key);
    if (client)
        return client;
    client = history_new(name, site->period, site->drawn);
    site->clients = must_grow(site->clients, site->count, sizeof(history_t *));
    site->clients[site->count++] = client;
    zhashx_insert(site->by_name, &client->name, client);
    return client;
}

void site_init(site_t *site, const health_server_t *health, const period_t *period, bool drawn)
{
    *site = (site_t){.name = health->name,
                     .period = period,
                     .drawn = drawn,
                     .totals = TOTALS_NONE,
                     .by_name = table_by_bytes(),
                     .watched_until = -1};
    /* A client that burp doesn't list may have been removed, and still be in the journal. */
    if (health->failure.status != BURPMQ_NOT_FOUND)
        site->failure = health->failure;
    for (size_t i = 0; i < health->count; i++)
        find_or_add(site, health->clients[i].name)->verdict = &health->clients[i];
}

void site_clear(site_t *site)
{
    zhashx_destroy(&site->by_name);
    for (size_t i = 0; i < site->count; i++)
        history_destroy(&site->clients[i]);
    free(site->clients);
    gaps_clear(&site->gaps);
    *site = (site_t){0};
}

static void add_gap(site_t *site, int64_t since, int64_t until)
{
    gaps_add(&site->gaps,
             (gap_t){MAX(since, site->period->since), MIN(until, site->period->until)});
}

static bool is_a(const json_t *event, event_type_t type)
{
    return strcmp(json_text(event, "type"), event_type_name(type)) == 0;
}

/* False if it lacks what its type calls for. */
static bool read_event(site_t *site, const json_t *event)
{
    if (is_a(event, EVENT_GAP)) {
        if (*json_text(event, "client"))
            find_or_add(site, json_text(event, "client"))->totals.unlisted = 1;
        else
            add_gap(site, json_integer(event, "since"), json_integer(event, "time"));
        return true;
    }
    bool succeeded = is_a(event, EVENT_BACKUP_FINISHED);
    bool is_attempt = succeeded || is_a(event, EVENT_BACKUP_FAILED);
    bool removed = is_a(event, EVENT_CLIENT_REMOVED);
    if (!is_attempt && !removed && !is_a(event, EVENT_CLIENT_ADDED))
        return true;
    if (!*json_text(event, "client") || !*json_text(event, "id"))
        return false;
    history_t *client = find_or_add(site, json_text(event, "client"));
    if (is_attempt)
        history_count(client, site->period, event, succeeded);
    else
        client->removed = removed;
    return true;
}

void site_read(site_t *site, bytes_t rows)
{
    for (; rows.size && !site_has_failed(site); bytes_skip(&rows, "\n")) {
        json_t *row = json_parse(bytes_take_until(&rows, '\n'));
        site->watched_until = -1;
        if (json_get(row, "watched_until"))
            site->watched_until = MAX(json_integer(row, "watched_until"), 0);
        else if (!json_get(row, "type") || !read_event(site, row))
            site->failure =
                (failure_t){BURPMQ_BURP_ERROR, {"the worker sent a row that is not an event"}};
        json_destroy(&row);
    }
}

/* A client without a verdict is ignored or not selected, unless the journal says that it has been
 * removed. Its labels went with it. */
static bool belongs(const site_t *site, const history_t *client, const health_request_t *request)
{
    return client->verdict ||
           (client->removed && totals_attempts(&client->totals) &&
            filters_select(&request->filters, site->name, client->name.data, NULL));
}

static int by_name(const void *a, const void *b)
{
    return strcmp((*(history_t *const *)a)->name.data, (*(history_t *const *)b)->name.data);
}

void site_finish(site_t *site, const health_request_t *request)
{
    if (!site_has_failed(site) && site->watched_until < 0)
        site->failure = (failure_t){BURPMQ_BURP_ERROR, {"its events ended without a bookmark"}};
    if (site->watched_until < site->period->until - LAG_SECONDS_MAX)
        add_gap(site, site->watched_until, site->period->until);
    zhashx_destroy(&site->by_name);

    size_t kept = 0;
    for (size_t i = 0; i < site->count; i++) {
        history_t *client = site->clients[i];
        if (site_has_failed(site) || !belongs(site, client, request)) {
            history_destroy(&client);
            continue;
        }
        history_finish(client);
        totals_add(&site->totals, &client->totals);
        site->clients[kept++] = client;
    }
    site->count = kept;
    if (kept)
        qsort(site->clients, kept, sizeof(history_t *), by_name);
}

double site_watched(const site_t *site)
{
    const period_t *period = site->period;
    int64_t length = MAX(period->until - period->since, 1);
    return (double)(length - gaps_within(&site->gaps, period->since, period->until)) /
           (double)length;
}
