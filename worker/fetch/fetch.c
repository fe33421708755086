#include "worker/fetch/fetch.h"

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"

struct fetches {
    queue_t *queue;
    zhashx_t *by_text;
};

fetches_t *fetches_new(queue_t *queue)
{
    fetches_t *fetches = NEW(fetches_t);
    fetches->queue = queue;
    fetches->by_text = table_by_bytes();
    return fetches;
}

void fetches_destroy(fetches_t **fetches)
{
    if (*fetches)
        zhashx_destroy(&(*fetches)->by_text);
    free(*fetches);
    *fetches = NULL;
}

static fetch_t *find_or_add(fetches_t *fetches, const query_t *query)
{
    char buffer[QUERY_TEXT_SIZE];
    bytes_t text = query_format(query, buffer);
    fetch_t *fetch = zhashx_lookup(fetches->by_text, &text);
    if (fetch)
        return fetch;
    fetch = must(calloc(1, sizeof *fetch + text.size));
    fetch->text = (bytes_t){memcpy(fetch + 1, text.data, text.size), text.size};
    fetch->query = query_within(query, fetch->text);
    TAILQ_INIT(&fetch->requests);
    zhashx_insert(fetches->by_text, &fetch->text, fetch);
    return fetch;
}

static void drop_if_unused(fetches_t *fetches, fetch_t *fetch)
{
    if (TAILQ_EMPTY(&fetch->requests) && fetch->attempt_count == 0) {
        zhashx_delete(fetches->by_text, &fetch->text);
        free(fetch);
    }
}

static void cover(request_t *request, const attempt_t *attempt)
{
    request->state = REQUEST_COVERED;
    request->cover = attempt;
}

void fetches_join(fetches_t *fetches, request_t *request, const query_t *query, lane_t lane,
                  bool again)
{
    fetch_t *fetch = request->fetch = find_or_add(fetches, query);
    request->lane = lane;
    TAILQ_INSERT_TAIL(&fetch->requests, request, in_fetch);
    const attempt_t *attempt = fetch->newest;
    if (attempt && !attempt->hedged && attempt->asked_at >= request->not_before)
        cover(request, attempt);
    else
        queue_push(fetches->queue, request, again);
}

void fetches_leave(fetches_t *fetches, request_t *request)
{
    if (request->state == REQUEST_QUEUED)
        queue_remove(fetches->queue, request);
    if (!request->fetch)
        return;
    TAILQ_REMOVE(&request->fetch->requests, request, in_fetch);
    drop_if_unused(fetches, request->fetch);
    request->fetch = NULL;
    request->cover = NULL;
    request->state = REQUEST_LOOSE;
}

attempt_t *fetches_start_attempt(fetches_t *fetches, request_t *request, nanos_t limit, nanos_t now)
{
    fetch_t *fetch = request->fetch;
    attempt_t *attempt = fetch->newest = attempt_new(fetch, request->lane, limit, now);
    fetch->attempt_count++;
    TAILQ_FOREACH(request, &fetch->requests, in_fetch) {
        if (request->state == REQUEST_QUEUED) {
            queue_remove(fetches->queue, request);
            cover(request, attempt);
        }
    }
    return attempt;
}

void fetches_uncover(fetches_t *fetches, attempt_t *attempt)
{
    attempt->hedged = true;
    request_t *request;
    TAILQ_FOREACH(request, &attempt->fetch->requests, in_fetch) {
        if (request->cover == attempt) {
            request->cover = NULL;
            queue_push(fetches->queue, request, true);
        }
    }
}

void fetches_end_attempt(fetches_t *fetches, attempt_t *attempt)
{
    fetch_t *fetch = attempt->fetch;
    if (!fetch)
        return;
    fetches_uncover(fetches, attempt);
    attempt->fetch = NULL;
    if (fetch->newest == attempt)
        fetch->newest = NULL;
    fetch->attempt_count--;
    drop_if_unused(fetches, fetch);
}
