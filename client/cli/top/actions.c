#include "client/cli/top/actions.h"

#include "base/runtime/alloc.h"
#include "client/cli/answer.h"

/* burp's counters move every 2 s, so a rate over less than this would jump about. */
#define RATE_SPAN_LEAST SECONDS(4)

#define COUNT_MAX ((int64_t)1 << 52) /* over a petabyte, and safe to multiply by 100 */

/* burp leaves out a counter that is 0. */
static int64_t count_of(const json_t *child, const char *name)
{
    JSON_FOREACH(counter, json_get(child, "counters"))
        if (strcmp(json_text(counter, "name"), name) == 0)
            return MIN(answer_figure(counter, "count"), COUNT_MAX);
    return 0;
}

/* The sum of every counter but the clock's. It may wrap, since it is only compared. */
static uint64_t work_of(const json_t *child)
{
    static const char *const fields[] = {"count", "changed", "same", "deleted", "scanned"};
    uint64_t work = 0;
    JSON_FOREACH(counter, json_get(child, "counters"))
        if (!bytes_start_with(bytes_of(json_text(counter, "name")), "time_"))
            for (size_t i = 0; i < COUNT_OF(fields); i++)
                work += (uint64_t)json_integer(counter, fields[i]);
    return work;
}

static void read_counters(top_action_t *action, const json_t *client, const json_t *child)
{
    int64_t start = count_of(child, "time_start"), end = count_of(child, "time_end");
    action->bytes = count_of(child, "bytes");
    if (!action->bytes && (json_integer(client, "protocol") == 2 || count_of(child, "blocks")))
        action->bytes = -1; /* protocol 2 of burp 2.x counts blocks instead */
    action->bytes_estimated = count_of(child, "bytes_estimated");
    action->elapsed_seconds = start > 0 && end >= start ? end - start : -1;
    action->work = work_of(child);

    /* The estimate grows for as long as the scan lasts, and files may grow after it. */
    if (action->bytes >= 0 && action->bytes_estimated > 0 && strcmp(action->phase, "scanning") != 0)
        action->percent = MIN(action->bytes * 100 / action->bytes_estimated, 100);
    if (action->elapsed_seconds > 0 && action->bytes > 0)
        action->bytes_per_second = action->bytes / action->elapsed_seconds;
}

static void follow(top_action_t *action, const top_action_t *before)
{
    nanos_t now = action->samples[0].at;
    if (action->work == before->work && strcmp(action->phase, before->phase) == 0)
        action->moved_at = before->moved_at;
    action->quiet_seconds = (now - action->moved_at) / SECONDS(1);

    size_t kept = MIN(before->sample_count, TOP_SAMPLES - 1);
    memcpy(action->samples + 1, before->samples, kept * sizeof *before->samples);
    action->sample_count += kept;
    nanos_t span = now - action->samples[kept].at;
    int64_t gain = action->bytes - MAX(action->samples[kept].bytes, 0);
    if (span >= RATE_SPAN_LEAST && gain >= 0)
        action->bytes_per_second = (int64_t)((double)gain / to_seconds(span));
}

static const top_action_t *find_same(const top_actions_t *actions, const top_action_t *action)
{
    for (size_t i = 0; i < actions->count; i++) {
        const top_action_t *other = &actions->items[i];
        if (other->pid == action->pid && strcmp(other->client, action->client) == 0)
            return other;
    }
    return NULL;
}

/* `child` is NULL for a client that runs, but of which burp has no counters yet. */
static top_action_t read_action(const json_t *client, const json_t *child, nanos_t now)
{
    top_action_t action = {
        .client = json_text(client, "name"),
        .name = child ? json_text(child, "action") : "unknown",
        .phase = child ? json_text(child, "phase") : "unknown",
        .pid = child ? json_integer(child, "pid") : -1,
        .backup = child ? json_integer(child, "backup") : -1,
        .percent = -1,
        .bytes_per_second = -1,
        .quiet_seconds = -1,
        .moved_at = now,
        .sample_count = 1,
    };
    read_counters(&action, client, child);
    action.samples[0].at = now;
    action.samples[0].bytes = action.bytes;
    return action;
}

static void add(top_actions_t *actions, const top_actions_t *earlier, top_action_t action)
{
    const top_action_t *before = find_same(earlier, &action);
    if (before)
        follow(&action, before);
    actions->items = must_grow(actions->items, actions->count, sizeof *actions->items);
    actions->items[actions->count++] = action;
}

void top_actions_update(top_actions_t *actions, const json_t *reply, nanos_t now)
{
    top_actions_t earlier = *actions;
    *actions = (top_actions_t){0};
    JSON_FOREACH(client, json_get(reply, "clients")) {
        const json_t *children = json_get(client, "children");
        JSON_FOREACH(child, children)
            add(actions, &earlier, read_action(client, child, now));
        if (!json_first(children) && strcmp(json_text(client, "run_status"), "running") == 0)
            add(actions, &earlier, read_action(client, NULL, now));
    }
    free(earlier.items);
}
