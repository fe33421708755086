#include "worker/restore/restorer.h"

#include "base/runtime/alloc.h"
#include "worker/restore/staging.h"

enum { RESTORES_MAX = 64 };

struct restorer {
    restore_sources_t sources;
    choices_t *choices;
    restore_t *restores[RESTORES_MAX];
    size_t count;
};

typedef struct {
    task_t task;
    char *data_dir;
} sweep_t;

static void run_sweep(task_t *task)
{
    staging_sweep(((sweep_t *)task)->data_dir);
}

static void finish_sweep(task_t *task, nanos_t now)
{
    free(((sweep_t *)task)->data_dir);
    free(task);
}

restorer_t *restorer_new(restore_sources_t sources)
{
    restorer_t *restorer = NEW(restorer_t);
    restorer->sources = sources;
    restorer->choices = choices_new(sources.context);
    sweep_t *sweep = NEW(sweep_t);
    *sweep = (sweep_t){{run_sweep, finish_sweep}, settings_data_dir(sources.context->settings)};
    thread_submit(sources.context->disk, &sweep->task);
    return restorer;
}

void restorer_destroy(restorer_t **restorer)
{
    if (!*restorer)
        return;
    for (size_t i = 0; i < (*restorer)->count; i++)
        restore_destroy(&(*restorer)->restores[i]);
    choices_destroy(&(*restorer)->choices);
    free(*restorer);
    *restorer = NULL;
}

/* Two restores of one client would meet at burp's lock on a backup, or mix up their lists. */
static void offer_turn(restorer_t *restorer, restore_t *restore, nanos_t now)
{
    restore_load_t load = {0};
    int64_t turns = 0;
    for (size_t i = 0; i < restorer->count; i++) {
        const restore_t *other = restorer->restores[i];
        if (restore_has_turn(other) && strcmp(restore_client(other), restore_client(restore)) == 0)
            return;
        turns += restore_has_turn(other);
        if (other != restore)
            restore_add_load(other, &load);
    }
    if (turns < restorer->sources.context->settings->worker.max_restores)
        restore_begin(restore, load, now);
}

void restorer_dispatch(restorer_t *restorer, nanos_t now)
{
    size_t kept = 0;
    for (size_t i = 0; i < restorer->count; i++) {
        if (restore_is_idle(restorer->restores[i]))
            restore_destroy(&restorer->restores[i]);
        else
            restorer->restores[kept++] = restorer->restores[i];
    }
    restorer->count = kept;
    for (size_t i = 0; i < restorer->count; i++)
        if (restore_stage(restorer->restores[i]) == RESTORE_WAITING)
            offer_turn(restorer, restorer->restores[i], now);
}

status_t restorer_check(const restorer_t *restorer, problem_t *problem)
{
    if (!restorer->sources.context->settings->worker.restore) {
        problem_set(problem, RESTORES_ARE_OFF);
        return STATUS_DENIED;
    }
    problem_set(problem, "%d other restores are waiting or under way", RESTORES_MAX);
    return restorer->count < RESTORES_MAX ? STATUS_OK : STATUS_BUSY;
}

restore_t *restorer_add(restorer_t *restorer, const restore_spec_t *spec)
{
    return restorer->restores[restorer->count++] = restore_new(&restorer->sources, spec);
}

choices_t *restorer_choices(const restorer_t *restorer)
{
    return restorer->choices;
}
