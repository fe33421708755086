#include "worker/burp/pool.h"

#include <czmq.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "base/runtime/text.h"
#include "proto/message.h"
#include "worker/burp/advice.h"
#include "worker/burp/shim.h"

#define PAUSE_LEAST MILLISECONDS(100) /* the server needs a moment to see that a child has gone */
#define PAUSE_MOST_DOWN SECONDS(5)
#define PAUSE_MOST_SERVING SECONDS(30)
#define CONNECT_TIMEOUT SECONDS(10)
#define FIRST_CONNECT_TIMEOUT SECONDS(60) /* the server may have to sign a certificate */
#define WARMING_TURN SECONDS(60)          /* after which a slow child no longer holds up the next */
#define KILL_TIMEOUT SECONDS(2)
#define BROWSES_TURN SECONDS(5)

enum { QUIET_RETRIES = 4 };

struct pool {
    context_t *context;
    child_handler_fn *handler;
    void *arg;
    int shim;
    child_t *slots[POOL_MAX];
    size_t slot_count;   /* the slots after these have never been used */
    zlistx_t *unreaped;  /* children that don't end when killed, and have given up their slots */
    waitlist_t waitlist; /* for a ready child */

    nanos_t pause; /* 0 unless the last child to start has failed */
    nanos_t starts_at;
    nanos_t down_since; /* when the last ready child went */
    nanos_t joined_at;  /* when a child last became ready */
    char *problem;
    int retries_left; /* before a lack of slots on the server counts as a fault */
    bool costly;
    bool ever_ready;
    bool warned_of_stall;
};

child_t *pool_next(const pool_t *pool, const child_t *child)
{
    for (size_t slot = child ? child_id(child).slot + 1 : 0; slot < pool->slot_count; slot++)
        if (pool->slots[slot])
            return pool->slots[slot];
    return NULL;
}

/* The children in the states from `first` to `last`. */
static size_t count(const pool_t *pool, child_state_t first, child_state_t last)
{
    size_t children = 0;
    CHILDREN_FOREACH(child, pool)
        children += child_state(child) >= first && child_state(child) <= last;
    return children;
}

static size_t count_ready(const pool_t *pool)
{
    return count(pool, CHILD_IDLE, CHILD_BUSY);
}

static size_t count_admitted(const pool_t *pool)
{
    return count(pool, CHILD_WARMING, CHILD_BUSY);
}

static size_t wanted(const pool_t *pool)
{
    return (size_t)pool->context->settings->global.pool;
}

static void set_problem(pool_t *pool, const char *text)
{
    char *printable = text_printable(bytes_of(text));
    bool repeated = pool->problem && strcmp(pool->problem, printable) == 0;
    log_at(repeated ? LEVEL_DEBUG : LEVEL_WARNING, "%s", printable);
    free(pool->problem);
    pool->problem = printable;
    pool->context->metrics.children_failed++;
}

static void back_off(pool_t *pool, const char *reason, nanos_t now)
{
    set_problem(pool, reason);
    nanos_t most = count_admitted(pool) ? PAUSE_MOST_SERVING : PAUSE_MOST_DOWN;
    if (!pool->pause || now >= pool->starts_at) /* children that fail together count once */
        pool->pause = MIN(MAX(pool->pause * 2, PAUSE_LEAST), most);
    pool->starts_at = now + pool->pause;
}

void pool_stop(pool_t *pool, child_t *child, const char *reason, nanos_t now)
{
    if (child_is_ready(child)) {
        pool->down_since = now;
        pool->retries_left = QUIET_RETRIES;
        /* Its slot on the server is free again, whatever was refused before. */
        pool->starts_at = now + PAUSE_LEAST;
        pool->pause = MIN(pool->pause, PAUSE_LEAST);
    }
    child_stop(child, now);
    if (reason)
        back_off(pool, reason, now);
}

/* The server counts a new child before it reaps those that have left. So a server with no slot to
 * spare refuses a replacement at first, and that is no fault. */
static void on_refused(pool_t *pool, const char *words, nanos_t now)
{
    if (pool->retries_left && advice_means_no_slot(words)) {
        pool->retries_left--;
        pool->starts_at = MAX(pool->starts_at, now + 2 * PAUSE_LEAST);
    } else {
        back_off(pool, advice_on_refusal(words, count_admitted(pool), wanted(pool)).text, now);
    }
}

static void on_failed(pool_t *pool, child_t *child, nanos_t now)
{
    const char *words = monitor_last_error(child_monitor(child));
    bool was_ready = child_is_ready(child);
    pool_stop(pool, child, NULL, now);
    if (!was_ready) {
        on_refused(pool, words, now);
        return;
    }
    problem_t problem;
    problem_set(&problem, "a burp monitor ended: %s", *words ? words : "it gave no reason");
    set_problem(pool, problem.text);
}

static void on_ready(pool_t *pool, const child_t *child, nanos_t now)
{
    const monitor_t *monitor = child_monitor(child);
    bool is_news = !pool->ever_ready || (count_ready(pool) == 1 && pool->problem);
    log_at(is_news ? LEVEL_INFO : LEVEL_DEBUG, "burp %s answers",
           monitor_versions(monitor)->server);
    pool->ever_ready = true;
    pool->joined_at = now;
    if (count_ready(pool) >= wanted(pool)) {
        free(pool->problem);
        pool->problem = NULL;
    }
    if (child_id(child).serial == pool->context->metrics.children_started)
        pool->pause = 0;
    if (!monitor_has_shim(monitor) && !pool->warned_of_stall) {
        pool->warned_of_stall = true;
        log_warning("the shim has not taken effect, so each query will stall for about 44 ms. "
                    "Is burpbin setuid, static, or a wrapper that drops LD_PRELOAD?");
    }
    waitlist_wake(&pool->waitlist, STATUS_OK, "", now);
}

static void on_child(void *arg, child_t *child, monitor_event_t event, bytes_t part, nanos_t now)
{
    pool_t *pool = arg;
    if (event == MONITOR_READY)
        on_ready(pool, child, now);
    else if (event == MONITOR_FAILED)
        on_failed(pool, child, now);
    pool->handler(pool->arg, child, event, part, now);
}

/* Until the server has let one child in, they start one at a time: burp may have to sign a
 * certificate, and a failure would only be repeated `pool` times. */
static bool may_start(const pool_t *pool, nanos_t now)
{
    if (now < pool->starts_at || count(pool, CHILD_CONNECTING, CHILD_STOPPING) >= wanted(pool))
        return false;
    if (count_admitted(pool) && !pool->pause && !pool->costly)
        return true;
    CHILDREN_FOREACH(child, pool) {
        nanos_t waited = now - child_since(child);
        if ((child_state(child) == CHILD_CONNECTING && waited < CONNECT_TIMEOUT) ||
            (child_state(child) == CHILD_WARMING && waited < WARMING_TURN && pool->costly))
            return false;
    }
    return true;
}

void pool_set_costly(pool_t *pool, bool costly)
{
    pool->costly = costly;
}

static void start(pool_t *pool, nanos_t now)
{
    child_id_t id = {.serial = ++pool->context->metrics.children_started};
    while (pool->slots[id.slot])
        id.slot++;
    pool->slot_count = MAX(pool->slot_count, id.slot + 1);
    problem_t problem;
    pool->slots[id.slot] =
        child_start(pool->context, id, pool->shim, on_child, pool, now, &problem);
    if (!pool->slots[id.slot])
        back_off(pool, problem.text, now);
}

static void reap(pool_t *pool, nanos_t now)
{
    child_t *unreaped = zlistx_detach(pool->unreaped, NULL);
    if (unreaped && !child_reap(&unreaped))
        zlistx_add_end(pool->unreaped, unreaped);

    for (child_t **slot = pool->slots; slot < pool->slots + pool->slot_count; slot++) {
        if (!*slot || child_state(*slot) != CHILD_STOPPING || child_reap(slot) ||
            now < child_since(*slot) + KILL_TIMEOUT)
            continue;
        log_warning("a burp monitor does not end when killed. Going on without it");
        zlistx_add_end(pool->unreaped, *slot);
        *slot = NULL;
    }
}

void pool_tick(pool_t *pool, nanos_t now)
{
    reap(pool, now);
    nanos_t connect_timeout = pool->ever_ready ? CONNECT_TIMEOUT : FIRST_CONNECT_TIMEOUT;
    CHILDREN_FOREACH(child, pool) {
        nanos_t waited = now - child_started_at(child);
        if (child_state(child) == CHILD_CONNECTING && waited >= connect_timeout)
            pool_stop(pool, child, "the burp server does not answer a monitor that connects", now);
        else if (child_state(child) <= CHILD_WARMING &&
                 waited >= pool->context->settings->burp.warmup_timeout)
            pool_stop(pool, child, "a burp monitor gave no first reply within warmup_timeout", now);
    }
    while (may_start(pool, now))
        start(pool, now);
    if (pool_is_down(pool, now))
        waitlist_wake(&pool->waitlist, STATUS_UNAVAILABLE, pool->problem, now);
}

/* Whether another child would answer small queries in this one's absence, if there can be one. */
static bool can_spare(const pool_t *pool, const child_t *child, nanos_t now)
{
    CHILDREN_FOREACH(other, pool)
        if (other != child && child_is_serving(other, now) && !child_is_heavy(other))
            return true;
    return pool_is_alone(pool, child);
}

void pool_retire(pool_t *pool, bool browses_wait, nanos_t now)
{
    size_t alive = count(pool, CHILD_CONNECTING, CHILD_BUSY);
    bool replacing = !pool->pause && alive < wanted(pool);
    child_t *oldest = NULL;
    CHILDREN_FOREACH(child, pool) {
        if (child_state(child) == CHILD_IDLE && child_is_retiring(child))
            pool_stop(pool, child, NULL, now);
        if (!child_is_ready(child) || child_is_retiring(child))
            replacing = true;
        else if (!oldest || child_expires_at(child) < child_expires_at(oldest))
            oldest = child;
    }
    bool due = oldest && (now >= child_expires_at(oldest) || alive > wanted(pool));
    bool yields = browses_wait && now < pool->joined_at + BROWSES_TURN;
    if (due && !replacing && !yields && can_spare(pool, oldest, now))
        child_retire(oldest);
}

void pool_await_child(pool_t *pool, wakeup_t *wakeup)
{
    waitlist_join(&pool->waitlist, wakeup);
}

bool pool_is_alone(const pool_t *pool, const child_t *child)
{
    CHILDREN_FOREACH(other, pool)
        if (other != child && (child_is_ready(other) || child_state(other) == CHILD_WARMING))
            return false;
    return pool->pause || wanted(pool) == 1;
}

bool pool_is_down(const pool_t *pool, nanos_t now)
{
    return pool->pause && !count_admitted(pool) && now >= pool->down_since + OUTAGE_GRACE;
}

const char *pool_problem(const pool_t *pool)
{
    return pool->problem;
}

const versions_t *pool_versions(const pool_t *pool)
{
    const child_t *newest = NULL;
    CHILDREN_FOREACH(child, pool)
        if (child_is_ready(child) && (!newest || child_id(child).serial > child_id(newest).serial))
            newest = child;
    return newest ? monitor_versions(child_monitor(newest)) : NULL;
}

void pool_count(const pool_t *pool, metrics_t *metrics, nanos_t now)
{
    metrics->children_wanted = wanted(pool);
    metrics->children_warming = count(pool, CHILD_CONNECTING, CHILD_WARMING);
    metrics->children_busy = count(pool, CHILD_BUSY, CHILD_BUSY);
    CHILDREN_FOREACH(child, pool) {
        /* A retiring child counts until its query is done, or brokers would withdraw that query. */
        metrics->children_ready +=
            child_state(child) == CHILD_BUSY ? !child_is_stuck(child, now) : child_is_free(child);
        metrics->children_stalling +=
            child_is_ready(child) && !monitor_has_shim(child_monitor(child));
    }
}

pool_t *pool_new(context_t *context, nanos_t now)
{
    pool_t *pool = NEW(pool_t);
    pool->context = context;
    pool->unreaped = must(zlistx_new());
    TAILQ_INIT(&pool->waitlist);
    pool->down_since = now;
    pool->retries_left = QUIET_RETRIES;
    pool->shim = file_in_memory((bytes_t){shim_image, (size_t)(shim_image_end - shim_image)});
    return pool;
}

void pool_set_handler(pool_t *pool, child_handler_fn *handler, void *arg)
{
    pool->handler = handler;
    pool->arg = arg;
}

void pool_destroy(pool_t **pool_p)
{
    pool_t *pool = *pool_p;
    if (!pool)
        return;
    nanos_t now = clock_now();
    CHILDREN_FOREACH(child, pool) {
        child_stop(child, now);
        zlistx_add_end(pool->unreaped, child);
    }
    /* Where nothing reaps orphans, as in some containers, an unreaped child would stay for good. */
    for (child_t *child; (child = zlistx_detach(pool->unreaped, NULL)); child_destroy(&child))
        while (!child_reap(&child) && clock_now() < now + KILL_TIMEOUT)
            zclock_sleep(1);
    zlistx_destroy(&pool->unreaped);
    close(pool->shim);
    free(pool->problem);
    free(pool);
    *pool_p = NULL;
}
