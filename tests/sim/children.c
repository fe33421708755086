#include "base/runtime/alloc.h"
#include "tests/sim/sim.h"

typedef struct {
    nanos_t due;
    bool stalled; /* until the calm */
    nanos_t idle_since;
    nanos_t asked_at;
    int view[CLIENTS]; /* as in burp, `c:` shows what the child last read */
} child_model_t;

static void rescan(child_model_t *model)
{
    for (size_t i = 0; i < CLIENTS; i++)
        model->view[i] = model_generation(i, sim.now);
}

static void pause_for(child_model_t *model, nanos_t most)
{
    model->due = sim.now + 1 + (nanos_t)sim_random((uint64_t)most);
    model->stalled = !sim.calm && sim_one_in(60);
}

static bool browses(const monitor_t *monitor)
{
    return (monitor->state == FAKE_ASKED || monitor->state == FAKE_BEGUN) &&
           strstr(monitor->query, ":p:");
}

/* Small queries must have a child to go to, unless only one is ready. */
static void check_browse(const monitor_t *browser)
{
    bool has_company = false;
    const monitor_t *other;
    TAILQ_FOREACH(other, &fake_monitors, in_all) {
        if (other == browser || other->state < FAKE_IDLE || other->state == FAKE_KILLED)
            continue;
        if (!browses(other))
            return;
        has_company = true;
    }
    if (has_company)
        sim_broken("Fair", "the last free child was given %s", browser->query);
}

void children_on_ask(monitor_t *monitor)
{
    child_model_t *model = monitor->model;
    if (sim.now >= model->idle_since + SECONDS(2))
        rescan(model);
    model->asked_at = sim.now;
    sim.files_unanswered += strstr(monitor->query, ":p:*") != NULL;
    if (browses(monitor))
        check_browse(monitor);
    pause_for(model, MILLISECONDS(2));
}

static void answer(monitor_t *monitor, child_model_t *model)
{
    query_t query;
    if (!query_parse(&query, bytes_of(monitor->query), &(problem_t){0}))
        sim_broken("Exact", "a child was asked %s", monitor->query);
    size_t client = model_client(query.client);
    if (client < CLIENTS)
        model->view[client] = model_generation(client, model->asked_at);
    char *reply = model_reply(&query, model->asked_at, model->view);
    bytes_t rest = bytes_of(reply);
    size_t first = (size_t)sim_random(rest.size);
    fake_emit(monitor, MONITOR_BODY, (bytes_t){rest.data, first}, sim.now);
    if (!sim.calm && sim_one_in(40)) {
        fake_emit(monitor, sim_one_in(2) ? MONITOR_FAILED : MONITOR_ENDED, (bytes_t){0}, sim.now);
    } else {
        sim.files_unanswered -= query.kind == QUERY_FILES;
        fake_emit(monitor, MONITOR_BODY, bytes_after(rest, first), sim.now);
        fake_emit(monitor, MONITOR_ENDED, (bytes_t){0}, sim.now);
    }
    model->idle_since = sim.now;
    free(reply);
}

static void step(monitor_t *monitor, child_model_t *model)
{
    if (monitor->state == FAKE_CONNECTING) {
        fake_emit(monitor, MONITOR_GREETED, (bytes_t){0}, sim.now);
        pause_for(model, SECONDS(2));
    } else if (monitor->state == FAKE_WARMING) {
        rescan(model);
        model->idle_since = sim.now;
        fake_emit(monitor, MONITOR_READY, (bytes_t){0}, sim.now);
    } else if (monitor->state == FAKE_ASKED) {
        fake_emit(monitor, MONITOR_BEGAN, (bytes_t){0}, sim.now);
        pause_for(model, browses(monitor) ? MILLISECONDS(800) : MILLISECONDS(30));
    } else {
        answer(monitor, model);
    }
}

static nanos_t due_of(monitor_t *monitor)
{
    if (!monitor->model) {
        monitor->model = NEW(child_model_t);
        pause_for(monitor->model, MILLISECONDS(50));
    }
    const child_model_t *model = monitor->model;
    bool waits = monitor->state == FAKE_IDLE || monitor->state == FAKE_KILLED ||
                 (model->stalled && !sim.calm);
    return waits ? NEVER : model->due;
}

nanos_t children_run(void)
{
    nanos_t next = NEVER;
    monitor_t *monitor;
    TAILQ_FOREACH(monitor, &fake_monitors, in_all) {
        if (monitor->state != FAKE_KILLED && sim.now < sim.down_until)
            fake_emit(monitor, MONITOR_FAILED, (bytes_t){0}, sim.now);
        else if (sim.now >= due_of(monitor))
            step(monitor, monitor->model);
        nanos_t due = due_of(monitor);
        next = MIN(next, due);
    }
    return next;
}
