#include "client/cli/top/json.h"

static void print_action(const top_action_t *action)
{
    fputs("{\"client\":", stdout);
    output_string(bytes_of(action->client));
    output_member("action", action->name);
    output_member("phase", action->phase);
    output_figure("backup", action->backup);
    output_figure("bytes", action->bytes);
    output_figure("bytes_estimated", action->bytes_estimated);
    output_figure("percent", action->percent);
    output_figure("bytes_per_second", action->bytes_per_second);
    output_figure("elapsed_seconds", action->elapsed_seconds);
    putchar('}');
}

static void print_health(const health_server_t *health)
{
    if (!health->name || health->failure.status != BURPMQ_OK) {
        fputs(",\"health\":null", stdout);
        return;
    }
    printf(",\"health\":{\"severity\":\"%s\"",
           severity_name(MAX(health->tally.worst, health_server_severity(health))));
    for (verdict_state_t state = 0; state < VERDICT_STATE_COUNT; state++)
        output_figure(verdict_state_name(state), (int64_t)health->tally.in_state[state]);
    putchar('}');
}

static void print_server(const top_server_t *server)
{
    const failure_t *failure = &server->clients.answer.failure;
    fputs("{\"name\":", stdout);
    output_string(bytes_of(server->name));
    output_figure("workers", server->workers);
    output_figure("queued", server->queued);
    output_figure("latency_microseconds", server->latency_microseconds);
    print_health(&server->health);
    if (failure->status != BURPMQ_OK) {
        putchar(',');
        output_error_members(failure->status, failure->problem.text);
        putchar('}');
        return;
    }
    fputs(",\"actions\":[", stdout);
    for (size_t i = 0; i < server->actions.count; i++) {
        fputs(i ? "," : "", stdout);
        print_action(&server->actions.items[i]);
    }
    fputs("]}", stdout);
}

void top_print_json(const top_watch_t *watch)
{
    fputs("{\"servers\":[", stdout);
    for (size_t i = 0; i < watch->count; i++) {
        fputs(i ? "," : "", stdout);
        print_server(&watch->servers[i]);
    }
    puts("]}");
}
