#include "worker/inventory/refresher.h"

#include "base/runtime/alloc.h"
#include "worker/inventory/plan.h"

/* The backlog may take this part of the time, and may save up enough to fill a small fleet. */
enum { BACKLOG_PERCENT = 5 };
#define SAVINGS_MAX SECONDS(10)

enum { CHANGED_MAX = 2, HURRIED_MAX = 3, QUESTIONS_MAX = CHANGED_MAX + HURRIED_MAX + 1 };

typedef struct {
    refresher_t *refresher;
    client_record_t *record; /* NULL if it is free */
    urgency_t urgency;
    query_t query;
    waiter_t *waiter;
} question_t;

struct refresher {
    fetcher_t *fetcher;
    answer_fn *answered;
    void *arg;
    record_list_t queues[URGENCY_NONE];
    size_t queued;
    question_t questions[QUESTIONS_MAX];
    size_t asking[URGENCY_NONE];
    flow_t flow;
    nanos_t savings, saved_at;
};

refresher_t *refresher_new(fetcher_t *fetcher, answer_fn *answered, void *arg, nanos_t now)
{
    refresher_t *refresher = NEW(refresher_t);
    *refresher = (refresher_t){fetcher, answered, arg, .savings = SAVINGS_MAX, .saved_at = now};
    for (urgency_t urgency = 0; urgency < URGENCY_NONE; urgency++)
        TAILQ_INIT(&refresher->queues[urgency]);
    return refresher;
}

void refresher_destroy(refresher_t **refresher)
{
    for (size_t i = 0; *refresher && i < QUESTIONS_MAX; i++)
        fetch_cancel(&(*refresher)->questions[i].waiter);
    free(*refresher);
    *refresher = NULL;
}

void refresher_place(refresher_t *refresher, client_record_t *record, urgency_t urgency)
{
    if (record->is_being_asked || record->urgency == urgency)
        return;
    if (record->urgency != URGENCY_NONE) {
        TAILQ_REMOVE(&refresher->queues[record->urgency], record, in_queue);
        refresher->queued--;
    }
    record->urgency = urgency;
    if (urgency != URGENCY_NONE) {
        TAILQ_INSERT_TAIL(&refresher->queues[urgency], record, in_queue);
        refresher->queued++;
    }
}

static void on_fetched(void *arg, const fetch_result_t *result, nanos_t now)
{
    question_t *question = arg;
    refresher_t *refresher = question->refresher;
    client_record_t *record = question->record;
    question->record = NULL;
    record->is_being_asked = false;
    refresher->asking[question->urgency]--;
    if (question->urgency == URGENCY_BACKLOG && result->asked_at)
        refresher->savings -= now - result->asked_at;
    refresher->answered(refresher->arg, record, &question->query, result, now);

    /* One client is finished before the next is begun, so that verdicts come one by one. */
    if (record->urgency == URGENCY_NEW) {
        TAILQ_REMOVE(&refresher->queues[URGENCY_NEW], record, in_queue);
        TAILQ_INSERT_HEAD(&refresher->queues[URGENCY_NEW], record, in_queue);
    }
}

/* A `c:X` goes to the primary child, because it also brings that child's `c:` up to date. */
static void ask(refresher_t *refresher, urgency_t urgency, priority_t priority, bool storing,
                nanos_t now)
{
    static const fetch_handlers_t handlers = {on_fetched};
    client_record_t *record = TAILQ_FIRST(&refresher->queues[urgency]);
    refresher_place(refresher, record, URGENCY_NONE);
    query_t query;
    if (plan_question(record, storing, &query) == URGENCY_NONE)
        return;
    question_t *question = refresher->questions;
    while (question->record)
        question++;
    *question = (question_t){refresher, record, urgency, query};
    record->is_being_asked = true;
    refresher->asking[urgency]++;
    fetch_spec_t spec = {
        .query = query,
        .not_before = now,
        .flow = &refresher->flow,
        .priority = priority,
        .lane = query.kind == QUERY_CLIENT ? LANE_UPKEEP : LANE_PLAIN,
        .purpose = FOR_UPKEEP,
        .handlers = &handlers,
        .arg = question,
    };
    fetch(refresher->fetcher, &spec, &question->waiter, now);
}

static bool may_ask(const refresher_t *refresher, urgency_t urgency, size_t most)
{
    return !TAILQ_EMPTY(&refresher->queues[urgency]) && refresher->asking[urgency] < most;
}

void refresher_dispatch(refresher_t *refresher, bool hurried, bool storing, nanos_t now)
{
    nanos_t earned = (now - refresher->saved_at) * BACKLOG_PERCENT / 100;
    refresher->savings = MIN(refresher->savings + earned, SAVINGS_MAX);
    refresher->saved_at = now;

    while (may_ask(refresher, URGENCY_CHANGED, CHANGED_MAX))
        ask(refresher, URGENCY_CHANGED, PRIORITY_INTERACTIVE, storing, now);
    while (may_ask(refresher, URGENCY_NEW, hurried ? HURRIED_MAX : 1))
        ask(refresher, URGENCY_NEW, hurried ? PRIORITY_INTERACTIVE : PRIORITY_BACKGROUND, storing,
            now);
    while (may_ask(refresher, URGENCY_BACKLOG, 1) && refresher->savings > 0 &&
           !refresher->asking[URGENCY_NEW])
        ask(refresher, URGENCY_BACKLOG, PRIORITY_BACKGROUND, storing, now);
}

size_t refresher_size(const refresher_t *refresher)
{
    size_t size = refresher->queued;
    for (urgency_t urgency = 0; urgency < URGENCY_NONE; urgency++)
        size += refresher->asking[urgency];
    return size;
}
