#include "worker/burp/pool.h"

#include <czmq.h>
#include <inttypes.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "base/runtime/text.h"
#include "proto/message.h"
#include "worker/burp/shim.h"

#define NO_SLOT "SSL connect error" /* all that burp says when max_status_children is reached */

/* The server needs a moment to see that a child has gone. */
#define PAUSE_LEAST MILLISECONDS(100)
#define PAUSE_MOST_DOWN SECONDS(5)
#define PAUSE_MOST_SERVING SECONDS(30)
#define CONNECT_TIMEOUT SECONDS(10)
#define FIRST_CONNECT_TIMEOUT SECONDS(60) /* the server may have to sign a certificate */
#define KILL_TIMEOUT SECONDS(2)
#define BROWSES_TURN SECONDS(5)

enum { RETRIES_LEFT = 4 };

struct pool {
    loop_t *loop;
    const settings_t *settings;
    pool_handler_fn *handler;
    void *arg;
    int shim;
    seats_t seats;
    zlistx_t *undead; /* children that outlived their killing, and no longer hold a seat */

    uint64_t started;
    uint64_t failed;
    nanos_t pause; /* 0 unless the last child to start has failed */
    nanos_t starts_at;
    nanos_t down_since; /* when the last ready child went */
    nanos_t joined_at;  /* when a child last became ready */
    char *problem;
    int retries_left; /* refusals that may be due to a child of ours, or of the last worker */
    bool ever_ready;
    bool told_of_stall;
};

static size_t count_in(const pool_t *pool, unsigned state)
{
    size_t count = 0;
    SEATS_FOREACH(seat, &pool->seats)
        count += seat->state == state;
    return count;
}

static size_t count_admitted(const pool_t *pool)
{
    return count_in(pool, SEAT_WARMING) + count_in(pool, SEAT_READY);
}

static size_t count_alive(const pool_t *pool)
{
    return count_in(pool, SEAT_CONNECTING) + count_admitted(pool);
}

static size_t wanted(const pool_t *pool)
{
    return (size_t)pool->settings->global.pool;
}

static void set_problem(pool_t *pool, const char *text)
{
    char *printable = text_printable(bytes_of(text));
    bool repeated = pool->problem && strcmp(pool->problem, printable) == 0;
    log_at(repeated ? LEVEL_DEBUG : LEVEL_WARNING, "%s", printable);
    free(pool->problem);
    pool->problem = printable;
    pool->failed++;
}

static void back_off(pool_t *pool, const char *reason, nanos_t now)
{
    set_problem(pool, reason);
    nanos_t most = count_admitted(pool) ? PAUSE_MOST_SERVING : PAUSE_MOST_DOWN;
    if (!pool->pause || now >= pool->starts_at) /* children that fail together count once */
        pool->pause = MIN(MAX(pool->pause * 2, PAUSE_LEAST), most);
    pool->starts_at = now + pool->pause;
}

void pool_dismiss(pool_t *pool, seat_t *seat, const char *reason, nanos_t now)
{
    if (seat->state == SEAT_READY) {
        pool->down_since = now;
        pool->retries_left = RETRIES_LEFT;
        /* Its place on the server is free again, whatever was refused before. */
        pool->starts_at = now + PAUSE_LEAST;
        pool->pause = MIN(pool->pause, PAUSE_LEAST);
    }
    child_kill(seat->child);
    seat->state = SEAT_STOPPING;
    seat->since = now;
    if (reason)
        back_off(pool, reason, now);
}

/* burp's words rarely name the setting behind them. */
static problem_t explain_refusal(const pool_t *pool, const char *words)
{
    static const char *const advice[][2] = {
        {"Could not connect",
         "Is the burp server running, with listen_status set in burp-server.conf?"},
        {"unable to authorise", "Check cname and password in the file that bconfcli names"},
        {"Monitor is not allowed", "Set client_can_monitor = 1 for this client on the burp server"},
        {NO_SLOT, "Other monitors may have used up max_status_children in "
                  "burp-server.conf, or a certificate may not be trusted"},
        {"Can't read ssl_cert",
         "This user must be able to read it, and OpenSSL refuses SHA-1 and short keys"},
    };
    problem_t problem;
    size_t admitted = count_admitted(pool);
    if (admitted && strstr(words, NO_SLOT)) {
        problem_set(&problem,
                    "burp refused child %zu of %zu. Raise max_status_children in burp-server.conf, "
                    "or set pool = %zu",
                    admitted + 1, wanted(pool), admitted);
        return problem;
    }
    problem_set(&problem, "burp's monitor cannot start: %s",
                *words ? words : "it ended without a word");
    for (size_t i = 0; i < COUNT_OF(advice); i++)
        if (strstr(words, advice[i][0]))
            problem_set(&problem, "%s. %s", problem.text, advice[i][1]);
    return problem;
}

/* The server counts a newcomer before it reaps those that have left. So where it has no slot to
 * spare, it refuses a replacement at first, and that is no fault. */
static void on_refused(pool_t *pool, const char *words, nanos_t now)
{
    if (pool->retries_left && strstr(words, NO_SLOT)) {
        pool->retries_left--;
        pool->starts_at = MAX(pool->starts_at, now + 2 * PAUSE_LEAST);
    } else {
        back_off(pool, explain_refusal(pool, words).text, now);
    }
}

static void on_failed(pool_t *pool, seat_t *seat, nanos_t now)
{
    const char *words = child_last_error(seat->child);
    bool was_ready = seat->state == SEAT_READY;
    pool_dismiss(pool, seat, NULL, now);
    if (!was_ready) {
        on_refused(pool, words, now);
        return;
    }
    problem_t problem;
    problem_set(&problem, "a burp monitor ended: %s", *words ? words : "it gave no reason");
    set_problem(pool, problem.text);
}

static void on_ready(pool_t *pool, seat_t *seat, nanos_t now)
{
    const versions_t *versions = child_versions(seat->child);
    bool first = !pool->ever_ready || (count_in(pool, SEAT_READY) == 0 && pool->problem);
    log_at(first ? LEVEL_INFO : LEVEL_DEBUG, "burp %s answers", versions->server);
    pool->ever_ready = true;
    pool->joined_at = now;
    seat->state = SEAT_READY;
    seat->idle_since = now;
    seat->expires_at = now + pool->settings->burp.child_lifetime;
    if (count_in(pool, SEAT_READY) >= wanted(pool)) {
        free(pool->problem);
        pool->problem = NULL;
    }
    if (seat->serial == pool->started)
        pool->pause = 0;
    if (!child_has_shim(seat->child) && !pool->told_of_stall) {
        pool->told_of_stall = true;
        log_warning("the shim has not taken effect, so each query will stall for about 44 ms. "
                    "Is burpbin setuid, static, or a wrapper that drops LD_PRELOAD?");
    }
}

static void on_child(void *arg, child_event_t event, bytes_t part, nanos_t now)
{
    seat_t *seat = arg;
    pool_t *pool = seat->pool;
    if (event == CHILD_GREETED && seat->state == SEAT_CONNECTING)
        seat->state = SEAT_WARMING;
    else if (event == CHILD_READY)
        on_ready(pool, seat, now);
    else if (event == CHILD_FAILED)
        on_failed(pool, seat, now);
    if (event != CHILD_GREETED)
        pool->handler(pool->arg, seat, event, part, now);
}

/* Until one child has got in, they go one at a time: burp may have to sign a certificate, and
 * there is no sense in failing `pool` times over. */
static bool may_start(const pool_t *pool, nanos_t now)
{
    if (now < pool->starts_at || pool->seats.count - count_in(pool, SEAT_EMPTY) >= wanted(pool))
        return false;
    if (count_admitted(pool) && !pool->pause)
        return true;
    SEATS_FOREACH(seat, &pool->seats)
        if (seat->state == SEAT_CONNECTING && now < seat->since + CONNECT_TIMEOUT)
            return false;
    return true;
}

static void start(pool_t *pool, nanos_t now)
{
    seat_t *seat = pool->seats.at;
    while (seat->state != SEAT_EMPTY)
        seat++;
    pool->seats.count = MAX(pool->seats.count, (size_t)(seat - pool->seats.at) + 1);

    problem_t problem;
    *seat = (seat_t){.pool = pool, .serial = ++pool->started, .since = now, .scanned_at = now};
    seat->child = child_start(pool->loop, pool->settings, pool->shim, on_child, seat, &problem);
    if (seat->child)
        seat->state = SEAT_CONNECTING;
    else
        back_off(pool, problem.text, now);
}

static void reap(pool_t *pool, seat_t *seat, nanos_t now)
{
    if (!child_reap(&seat->child)) {
        if (now < seat->since + KILL_TIMEOUT)
            return;
        log_warning("a burp monitor does not end when killed. Going on without it");
        zlistx_add_end(pool->undead, seat->child);
    }
    *seat = (seat_t){.state = SEAT_EMPTY};
}

void pool_tick(pool_t *pool, nanos_t now)
{
    child_t *undead = zlistx_detach(pool->undead, NULL);
    if (undead && !child_reap(&undead))
        zlistx_add_end(pool->undead, undead);

    nanos_t timeout = pool->ever_ready ? CONNECT_TIMEOUT : FIRST_CONNECT_TIMEOUT;
    SEATS_FOREACH(seat, &pool->seats) {
        bool starting = seat->state == SEAT_CONNECTING || seat->state == SEAT_WARMING;
        if (seat->state == SEAT_STOPPING)
            reap(pool, seat, now);
        else if (seat->state == SEAT_CONNECTING && now >= seat->since + timeout)
            pool_dismiss(pool, seat, "the burp server does not answer a monitor that connects",
                         now);
        else if (starting && now >= seat->since + pool->settings->burp.warmup_timeout)
            pool_dismiss(pool, seat, "a burp monitor gave no first reply within warmup_timeout",
                         now);
    }
    while (may_start(pool, now))
        start(pool, now);
}

/* Whether small queries are still answered while this child is away, where that can be had. */
static bool can_spare(const pool_t *pool, const seat_t *seat, nanos_t now)
{
    SEATS_FOREACH(other, &pool->seats)
        if (other != seat && seat_serves(other, now) && !seat_browses(other))
            return true;
    return pool_is_alone(pool, seat);
}

void pool_retire(pool_t *pool, bool browses_wait, nanos_t now)
{
    seat_t *oldest = NULL;
    bool replacing = !pool->pause && count_alive(pool) < wanted(pool);
    SEATS_FOREACH(seat, &pool->seats) {
        if (seat->state == SEAT_READY && seat->retiring && !seat->attempt)
            pool_dismiss(pool, seat, NULL, now);
        if (seat->state != SEAT_READY || seat->retiring)
            replacing |= seat->state != SEAT_EMPTY;
        else if (!oldest || seat->expires_at < oldest->expires_at)
            oldest = seat;
    }
    bool due = oldest && (now >= oldest->expires_at || count_alive(pool) > wanted(pool));
    bool yields = browses_wait && now < pool->joined_at + BROWSES_TURN;
    if (due && !replacing && !yields && can_spare(pool, oldest, now))
        oldest->retiring = true;
}

bool pool_is_alone(const pool_t *pool, const seat_t *seat)
{
    SEATS_FOREACH(other, &pool->seats)
        if (other != seat && (other->state == SEAT_READY || other->state == SEAT_WARMING))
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
    const seat_t *newest = NULL;
    SEATS_FOREACH(seat, &pool->seats)
        if (seat->state == SEAT_READY && (!newest || seat->serial > newest->serial))
            newest = seat;
    return newest ? child_versions(newest->child) : NULL;
}

void pool_count(const pool_t *pool, metrics_t *metrics, nanos_t now)
{
    metrics->children_wanted = wanted(pool);
    metrics->children_started = pool->started;
    metrics->children_failed = pool->failed;
    metrics->children_warming = count_in(pool, SEAT_CONNECTING) + count_in(pool, SEAT_WARMING);
    SEATS_FOREACH(seat, &pool->seats) {
        /* One that is retiring counts until its attempt is done, or brokers would take that away.
         */
        metrics->children_ready +=
            seat->attempt ? !attempt_is_ignored(seat->attempt, now) : seat_serves(seat, now);
        metrics->children_busy += seat->attempt != NULL;
        metrics->children_stalling += seat->state == SEAT_READY && !child_has_shim(seat->child);
    }
}

seats_t *pool_seats(pool_t *pool)
{
    return &pool->seats;
}

pool_t *pool_new(loop_t *loop, const settings_t *settings, pool_handler_fn *handler, void *arg,
                 nanos_t now)
{
    pool_t *pool = NEW(pool_t);
    pool->loop = loop;
    pool->settings = settings;
    pool->handler = handler;
    pool->arg = arg;
    pool->undead = must(zlistx_new());
    pool->down_since = now;
    pool->retries_left = RETRIES_LEFT;
    pool->shim = file_in_memory((bytes_t){shim_image, (size_t)(shim_image_end - shim_image)});
    return pool;
}

void pool_destroy(pool_t **pool_p)
{
    pool_t *pool = *pool_p;
    if (!pool)
        return;
    SEATS_FOREACH(seat, &pool->seats) {
        if (seat->child) {
            child_kill(seat->child);
            zlistx_add_end(pool->undead, seat->child);
        }
    }
    /* Where nothing reaps orphans, as in some containers, an unreaped child would stay for good. */
    nanos_t until = clock_now() + KILL_TIMEOUT;
    for (child_t *child; (child = zlistx_detach(pool->undead, NULL)); child_abandon(&child))
        while (!child_reap(&child) && clock_now() < until)
            zclock_sleep(1);
    zlistx_destroy(&pool->undead);
    close(pool->shim);
    free(pool->problem);
    free(pool);
    *pool_p = NULL;
}
