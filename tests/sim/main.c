/* Usage: simulate COUNT [FIRST SEED] */
#include <inttypes.h>
#include <sodium.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "tests/sim/sim.h"

#define TICK MILLISECONDS(100)

enum { DEEDS = 120, PROBES = 8 };

sim_t sim;

/* SplitMix64, so that a seed means the same everywhere. */
uint64_t sim_random(uint64_t bound)
{
    uint64_t z = sim.random += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return (z ^ z >> 31) % bound;
}

void sim_broken(const char *promise, const char *format, ...)
{
    printf("Broken promise: %s. Seed %" PRIu64 ": ", promise, sim.seed);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

static void set_pool(void)
{
    sim.settings->global.pool = 1 + (int64_t)sim_random(4);
    sim.most_children = MAX(sim.most_children, (size_t)sim.settings->global.pool);
}

static void choose_settings(void)
{
    static const int64_t memories[] = {0, 6 << 10, 4 << 20, 64 << 20, 64 << 20};
    static const int64_t helds[] = {2 << 20, 64 << 20}, queues[] = {8 << 10, 16 << 20, 16 << 20};
    settings_t *settings = sim.settings;
    set_pool();
    settings->burp.timeout = SECONDS(1 + sim_random(5));
    settings->burp.browse_timeout = SECONDS(2 + sim_random(8));
    settings->burp.warmup_timeout = SECONDS(5);
    settings->burp.child_lifetime = SECONDS(sim_one_in(3) ? 2 : 600);
    settings->worker.memory = SIM_PICK(memories);
    settings->worker.max_held = SIM_PICK(helds);
    settings->worker.max_queue = SIM_PICK(queues);
    settings->worker.max_unread = 256 << 10;
    sim.wide_files = sim_one_in(200) ? 4200 : 3;
}

static void check_bounds(void)
{
    size_t children = 0;
    const monitor_t *monitor;
    TAILQ_FOREACH(monitor, &fake_monitors, in_all)
        children++;
    metrics_t metrics = service_metrics(sim.service, sim.now);
    const settings_t *settings = sim.settings;
    if (children > sim.most_children)
        sim_broken("Bounded", "there are %zu children", children);
    if (metrics.memory_bytes > (uint64_t)settings->worker.memory)
        sim_broken("Bounded", "the cache has %" PRIu64 " bytes", metrics.memory_bytes);
    if (metrics.held_bytes > (uint64_t)settings->worker.max_held + CHUNK_SIZE)
        sim_broken("Bounded", "%" PRIu64 " bytes are held", metrics.held_bytes);
    if (sim.context.request_bytes > (size_t)settings->worker.max_queue + 1024)
        sim_broken("Bounded", "requests take %zu bytes", sim.context.request_bytes);
}

/* What the event loop does after each event, and then the promises. */
static void settle(void)
{
    do
        service_dispatch(sim.service, sim.now);
    while (session_work(sim.session, sim.now) || callers_read() ||
           ((sim.calm || sim_one_in(2)) && fake_thread_step(sim.context.thread, sim.now)));
    callers_check_deadlines();
    check_bounds();
}

static void on_tick(void *alarm, nanos_t now)
{
    service_tick(sim.service, now);
    timers_set(sim.context.timers, alarm, now + TICK);
}

/* Runs every event up to that time, or only until no request is left. */
static void run_until(nanos_t until, bool stops_when_idle)
{
    while (!stops_when_idle || callers_open_requests()) {
        timers_run(sim.context.timers, sim.now);
        children_run();
        settle();
        nanos_t children = children_run(), next = MIN(children, timers_next(sim.context.timers));
        if (sim.now >= until)
            break;
        sim.now = MIN(MAX(next, sim.now + 1), until);
    }
}

static void disturb(void)
{
    size_t client = (size_t)sim_random(CLIENTS);
    if (sim_one_in(12) && sim.changes[client] < CHANGES_MAX)
        sim.changed_at[client][sim.changes[client]++] = sim.now + 1;
    if (sim_one_in(300))
        sim.down_until = sim.now + (nanos_t)sim_random(SECONDS(6));
    if (sim_one_in(200))
        set_pool();
    monitor_t *monitor = TAILQ_FIRST(&fake_monitors);
    if (sim_one_in(60) && monitor && monitor->state != FAKE_KILLED)
        fake_emit(monitor, MONITOR_FAILED, (bytes_t){0}, sim.now);
}

/* Once the faults are over, everything must work again, and nothing may be left behind. */
static void check_recovery(void)
{
    sim.calm = true;
    sim.down_until = 0;
    run_until(sim.now + SECONDS(31), true);
    if (sim.files_unanswered) /* the indexer may be leaving that backup in peace */
        run_until(sim.now + 11 * sim.settings->burp.browse_timeout, false);
    while (service_metrics(sim.service, sim.now).children_ready == 0)
        run_until(sim.now + SECONDS(1), false);
    for (int i = 0; i < PROBES; i++) {
        callers_probe();
        run_until(NEVER, true);
    }
    settle();
    metrics_t metrics = service_metrics(sim.service, sim.now);
    if (sim.context.request_bytes || metrics.queued ||
        (metrics.held_bytes && !metrics.children_busy))
        sim_broken("Bounded", "something is left of requests that have ended");
}

static void simulate(uint64_t seed, settings_t *settings)
{
    sim = (sim_t){.seed = seed, .random = seed, .now = SECONDS(1000), .settings = settings};
    choose_settings();
    thread_t *thread = thread_new(NULL);
    sim.context = (context_t){settings, NULL, timers_new(), thread, thread};
    sim.service = service_new(&sim.context, sim.now);
    sim.session = service_open_session(sim.service, callers_open());
    alarm_t tick = {on_tick, &tick};
    on_tick(&tick, sim.now);

    static const nanos_t paces[] = {MILLISECONDS(30), MILLISECONDS(150), MILLISECONDS(500)};
    nanos_t pace = SIM_PICK(paces);
    for (int i = 0; i < DEEDS; i++) {
        run_until(sim.now + (nanos_t)sim_random((uint64_t)pace), false);
        disturb();
        callers_act();
        settle();
    }
    check_recovery();

    session_destroy(&sim.session);
    thread_destroy(&sim.context.thread);
    service_destroy(&sim.service);
    timers_destroy(&sim.context.timers);
}

int main(int argc, char **argv)
{
    if (argc < 2 || sodium_init() < 0)
        return EXIT_FAILURE;
    uint64_t count = strtoull(argv[1], NULL, 10),
             first = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    if (count > 1) /* the worker's log would drown the result */
        stderr = must(fopen("/dev/null", "w"));
    fake_on_ask = children_on_ask;
    settings_t *settings = settings_defaults();
    strcpy(settings->worker.data_dir, "/dev/null/data"); /* so that it works from memory */
    for (uint64_t seed = first; seed < first + count; seed++)
        simulate(seed, settings);
    settings_destroy(&settings);
    printf("%" PRIu64 " seeds kept every promise\n", count);
    return EXIT_SUCCESS;
}
