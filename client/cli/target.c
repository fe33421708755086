#include "client/cli/target.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/runtime/human.h"
#include "client/cli/fleet.h"
#include "client/cli/locate.h"
#include "client/cli/ranges.h"
#include "client/cli/setup.h"
#include "client/cli/when.h"
#include "proto/flags.h"

bool path_has_drive(const char *path)
{
    return isalpha((unsigned char)path[0]) && path[1] == ':';
}

bool path_is_absolute(const char *path)
{
    return *path == '/' || path_has_drive(path);
}

bool target_open(target_t *target, const options_t *options, burpmq_t *mq, failure_t *failure)
{
    *target = (target_t){options, mq, .words = options->words + 1};
    if (!setup_client(options, target->server, &target->client, &failure->problem)) {
        failure->status = BURPMQ_BAD_QUERY;
        return false;
    }
    if (!answer_check_query(&(query_t){QUERY_CLIENT, bytes_of(target->client)}, failure) ||
        (!*target->server && !locate_client(mq, target->client, target->server, failure)))
        return false;
    burpmq_set_server(mq, target->server);
    return true;
}

const char *target_take_backup_word(target_t *target)
{
    const char *word = *target->words;
    return !word || path_is_absolute(word) ? NULL : *target->words++;
}

bool target_take_path(target_t *target, const char **path, failure_t *failure)
{
    *path = *target->words ? *target->words++ : NULL;
    return !*target->words ||
           FAIL_AS(failure, BURPMQ_BAD_QUERY,
                   "\"%s\" is one argument too many: give the backup first, and then one path",
                   *target->words);
}

static bool list_backups(const target_t *target, answer_t *answer)
{
    return answer_get(answer, target->mq, &(query_t){QUERY_CLIENT, bytes_of(target->client)});
}

/* What a finished backup must come before. */
typedef struct {
    int64_t number, timestamp;
    problem_t words; /* for the user, or "" if any backup will do */
} bound_t;

static bool choose_last(target_t *target, const bound_t *bound, int64_t *number, failure_t *failure)
{
    answer_t answer = {0};
    bool is_listed = list_backups(target, &answer);
    *failure = answer.failure;
    *number = 0;
    int64_t oldest = INT64_MAX;
    JSON_FOREACH(backup, json_get(answer_client(&answer), "backups")) {
        int64_t own = json_integer(backup, "number"), timestamp = json_integer(backup, "timestamp");
        if (!backup_is_finished(backup))
            continue;
        oldest = MIN(oldest, timestamp);
        if (own < bound->number && timestamp < bound->timestamp)
            *number = MAX(*number, own);
    }
    answer_clear(&answer);
    if (!is_listed || *number)
        return is_listed;
    if (oldest == INT64_MAX)
        return FAIL_AS(failure, BURPMQ_NOT_FOUND, "%s has no finished backup", target->client);
    return FAIL_AS(failure, BURPMQ_NOT_FOUND, "%s has no backup %s. Its oldest is of %s",
                   target->client, bound->words.text, human_date(oldest).text);
}

bool target_choose_backup(target_t *target, const char *word, uint32_t *number, failure_t *failure)
{
    bound_t bound = {INT64_MAX, INT64_MAX};
    int64_t chosen;
    bool is_date = word && when_parse_end(word, &bound.timestamp);
    if (!word || is_date || strcmp(word, "latest") == 0) {
        problem_set(&bound.words, "up to %s", word ? word : "now");
        if (!choose_last(target, &bound, &chosen, failure))
            return false;
        if (is_date)
            output_note("for %s, using backup %" PRId64, word, chosen);
    } else if (!value_count(word, &chosen, &(problem_t){0}) || chosen < 1 || chosen > INT32_MAX) {
        return FAIL_AS(failure, BURPMQ_BAD_QUERY,
                       "a backup is \"latest\", a date such as 2026-01-31, or a number from 1 to "
                       "%d, not \"%s\"%s",
                       INT32_MAX, word,
                       isdigit((unsigned char)*word) ? "" : ". A path starts with / or a drive");
    }
    *number = (uint32_t)chosen;
    if (target->backup_count < COUNT_OF(target->backups))
        target->backups[target->backup_count++] = *number;
    return true;
}

bool target_choose_previous(target_t *target, uint32_t later, uint32_t *number, failure_t *failure)
{
    bound_t bound = {later, INT64_MAX};
    problem_set(&bound.words, "before backup %" PRIu32, later);
    int64_t chosen;
    bool exists = choose_last(target, &bound, &chosen, failure);
    *number = (uint32_t)chosen;
    return exists;
}

/* To a query, a client that burp hides looks like one without backups. The method can tell, and
 * its failure names the setting. */
static bool explain_hiding(const target_t *target, failure_t *failure)
{
    answer_t answer = {0};
    bool hidden = !answer_call(&answer, target->mq, "backups", target->client, "{\"limit\":1}") &&
                  answer.failure.status == BURPMQ_NOT_FOUND;
    if (hidden)
        *failure = answer.failure;
    answer_clear(&answer);
    return hidden;
}

static bool is_listed(const json_t *backups, uint32_t number)
{
    JSON_FOREACH(backup, backups)
        if (json_integer(backup, "number") == number)
            return true;
    return false;
}

static bool explain_backups(const target_t *target, const json_t *backups, problem_t *problem)
{
    bool all_exist = true;
    for (size_t i = 0; i < target->backup_count; i++)
        all_exist &= is_listed(backups, target->backups[i]);
    if (all_exist)
        return false;
    ranges_t ranges = {0};
    JSON_FOREACH(backup, backups)
        ranges_add(&ranges, (uint32_t)json_integer(backup, "number"));
    char *list = ranges_finish(&ranges);
    problem_set(problem, "%s. %s has %s", problem->text, target->client,
                json_first(backups) ? list : "no backups");
    free(list);
    return true;
}

bool target_explain(const target_t *target, failure_t *failure)
{
    if (failure->status != BURPMQ_NOT_FOUND || !*target->server)
        return false;
    answer_t answer = {0};
    bool explained = false;
    if (list_backups(target, &answer)) {
        const json_t *backups = json_get(answer_client(&answer), "backups");
        explained = (!json_first(backups) && explain_hiding(target, failure)) ||
                    explain_backups(target, backups, &failure->problem);
    } else if (answer.failure.status == BURPMQ_NOT_FOUND) {
        failure->problem = fleet_explain_absence(target->mq, target->server, target->client, false);
        explained = true;
    }
    answer_clear(&answer);
    return explained;
}

exit_code_t target_report(const target_t *target, failure_t *failure)
{
    target_explain(target, failure);
    return output_failure(target->options, failure);
}
