/* The one set of rules behind `clients`, `check` and `exporter`. */
#include <fnmatch.h>

#include "base/alloc.h"
#include "client/cli/health.h"
#include "client/cli/human.h"
#include "conf/value.h"

enum {
    CLOCK_SLACK = 300, /* seconds by which a burp server's clock may be ahead of ours */
    CAUSE_MAX = 200,
};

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

/* What a log may say, from the most telling to the least: one fault brings on the later ones. */
static const struct {
    const char *pattern;
    const char *cause; /* in place of the line, where that would mislead */
} signs[] = {
    {"Hard quota exceeded*", "Hard quota exceeded"}, /* the figure after it is the soft quota */
    {"*No space left on device*", NULL},
    {"* returned: [1-9]*", NULL},
    {"* terminated on signal *", NULL},
    {"*: no activity for *", NULL},
    {"*: Peer closed SSL session*", "Lost the client: it closed the connection"},
    {"*: Got network * error*", "Lost the client: network error"},
    {"This is probably caused by the peer exiting*", "Lost the client: network error"},
    {"[Cc]ould not *", NULL},
    {"*[Ee]rror*", NULL},
};

/* Without its "DATE: burp[PID] ". */
static bytes_t message_of(bytes_t line)
{
    bytes_t rest = line;
    bytes_take_until(&rest, ']');
    return bytes_skip(&rest, "] ") ? rest : line;
}

static size_t rank_of(bytes_t message)
{
    /* Warnings are mostly about single files, whose names can say anything. */
    bool is_aside =
        bytes_start_with(message, "WARNING: ") || bytes_start_with(message, "MESSAGE: ");
    char *text = must_copy(message);
    size_t rank = 0;
    while (rank < COUNT_OF(signs) && fnmatch(signs[rank].pattern, text, 0) != 0)
        rank++;
    free(text);
    return is_aside && rank == COUNT_OF(signs) - 1 ? COUNT_OF(signs) : rank;
}

char *health_find_cause(const char *log)
{
    size_t best = COUNT_OF(signs);
    bytes_t cause = {0}, last = {0};
    for (bytes_t rest = bytes_of(log); rest.size; bytes_skip(&rest, "\n")) {
        bytes_t message = message_of(bytes_take_until(&rest, '\n'));
        if (bytes_are(message, "Backup resumed")) /* what precedes is an earlier attempt's */
            best = COUNT_OF(signs);
        size_t rank = rank_of(message);
        bytes_skip(&message, "WARNING: ");
        message.size = MIN(message.size, (size_t)CAUSE_MAX);
        if (rank < best) {
            best = rank;
            cause = signs[rank].cause ? bytes_of(signs[rank].cause) : message;
        }
        if (message.size && !bytes_start_with(message, "Backup failed"))
            last = message;
    }
    if (best < COUNT_OF(signs))
        return must_copy(cause);
    return last.size ? must_format("Its log ends at: %.*s", BYTES_ARGS(last)) : NULL;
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
        client->level = CONCERN_CRITICAL;
    else if (client->state == HEALTH_FAILED || client->stats.files == 0 || client->in_future ||
             age > rules->warn)
        client->level = CONCERN_WARNING;
    else
        client->level = client->unread ? CONCERN_UNKNOWN : CONCERN_OK;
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

const char *health_level_name(health_level_t level)
{
    static const char *const names[] = {
        [CONCERN_OK] = "ok",
        [CONCERN_WARNING] = "warning",
        [CONCERN_UNKNOWN] = "unknown",
        [CONCERN_CRITICAL] = "critical",
    };
    return names[level];
}
