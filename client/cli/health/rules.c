#include "client/cli/health/rules.h"

#include <fnmatch.h>

#include "base/runtime/alloc.h"
#include "base/runtime/human.h"
#include "base/value.h"

enum { CLOCK_SLACK = 300 }; /* seconds by which a burp server's clock may be ahead of ours */

static bool read_age(const char *name, const char *text, int64_t *seconds, problem_t *problem)
{
    nanos_t age;
    if (!value_duration(text, &age, problem))
        return FAIL(problem, "%s %s", name, problem->text);
    *seconds = age / SECONDS(1);
    return true;
}

bool health_read_rules(health_rules_t *rules, const options_t *options, problem_t *problem)
{
    const char *warn = options->value[OPTION_WARN] ? options->value[OPTION_WARN] : "36h";
    const char *crit = options->value[OPTION_CRIT] ? options->value[OPTION_CRIT] : "72h";
    *rules = (health_rules_t){.exclude = options->value[OPTION_EXCLUDE],
                              .server = options->value[OPTION_SERVER]};
    if (!read_age("--warn", warn, &rules->warn, problem) ||
        !read_age("--crit", crit, &rules->crit, problem))
        return false;
    return rules->warn <= rules->crit ||
           FAIL(problem, "--warn (%s) must not be more than --crit (%s)", warn, crit);
}

bool health_covers(const health_rules_t *rules, const char *server, const char *client)
{
    bool covered = !rules->client || strcmp(rules->client, client) == 0;
    for (bytes_t rest = bytes_of(rules->exclude); covered && rest.size;) {
        char *pattern = must_copy(bytes_take_item(&rest));
        char *path = must_format("%s/%s", server, client);
        covered = fnmatch(pattern, strchr(pattern, '/') ? path : client, 0) != 0;
        free(path);
        free(pattern);
    }
    return covered;
}

static health_state_t state_of(const health_client_t *client, bool is_old)
{
    if (client->unfinished)
        return client->in_progress ? HEALTH_RUNNING : HEALTH_FAILED;
    if (!client->number)
        return HEALTH_NEVER;
    if (client->stats.files == 0)
        return HEALTH_EMPTY;
    return is_old || client->in_future ? HEALTH_OLD : HEALTH_GOOD;
}

static char *cause_of(const health_client_t *client, const health_rules_t *rules, int64_t age)
{
    if (client->state == HEALTH_FAILED)
        return must_format("%s", client->failure ? client->failure : "Its log gives no cause");
    if (!client->number)
        return must_format("no finished backup");
    if (client->stats.files == 0 && client->files_before > 0)
        return must_format("0 files, %s before", human_count(client->files_before).text);
    if (client->stats.files == 0)
        return must_format("0 files");
    if (client->in_future)
        return must_format("dated in the future: check the clocks");
    if (age > rules->warn)
        return must_format("older than %s",
                           human_duration(age > rules->crit ? rules->crit : rules->warn).text);
    if (client->unread)
        return must_format("cannot read its backup_stats: %s", client->unread);
    if (client->stats.warnings > 0)
        return must_format("%s warning%s", human_count(client->stats.warnings).text,
                           client->stats.warnings == 1 ? "" : "s");
    return must_format("%s", "");
}

void health_judge(health_client_t *client, const health_rules_t *rules, int64_t now)
{
    int64_t age = now - MAX(client->timestamp, 0);
    client->in_future = age < -CLOCK_SLACK;
    client->state = state_of(client, age > rules->warn);
    if (!client->number || age > rules->crit)
        client->severity = SEVERITY_CRITICAL;
    else if (client->state == HEALTH_FAILED || client->stats.files == 0 || client->in_future ||
             age > rules->warn)
        client->severity = SEVERITY_WARNING;
    else
        client->severity = client->unread ? SEVERITY_UNKNOWN : SEVERITY_OK;
    free(client->cause);
    client->cause = cause_of(client, rules, age);
}

const char *health_state_name(health_state_t state)
{
    static const char *const names[HEALTH_STATE_COUNT] = {
        [HEALTH_GOOD] = "good",   [HEALTH_OLD] = "old",         [HEALTH_EMPTY] = "empty",
        [HEALTH_NEVER] = "never", [HEALTH_RUNNING] = "running", [HEALTH_FAILED] = "failed",
    };
    return names[state];
}

const char *severity_name(severity_t severity)
{
    static const char *const names[] = {
        [SEVERITY_OK] = "ok",
        [SEVERITY_WARNING] = "warning",
        [SEVERITY_UNKNOWN] = "unknown",
        [SEVERITY_CRITICAL] = "critical",
    };
    return names[severity];
}

int severity_code(severity_t severity)
{
    static const int codes[] = {
        [SEVERITY_OK] = 0, [SEVERITY_WARNING] = 1, [SEVERITY_CRITICAL] = 2, [SEVERITY_UNKNOWN] = 3};
    return codes[severity];
}
