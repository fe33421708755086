/* The commands make sense of any reply: a row of `health`, and running clients' counters. */
#include "tests/fuzz/fuzz.h"

#include "base/runtime/human.h"
#include "client/cli/health/verdict.h"
#include "client/cli/top/actions.h"

static void read_verdict(const json_t *row)
{
    verdict_t verdict = verdict_read(row);
    CHECK(verdict.severity != SEVERITY_OK || strcmp(json_text(row, "severity"), "ok") == 0);
    CHECK(verdict.files >= -1 && verdict.bytes >= -1 && verdict.warnings >= -1);
    CHECK(*human_size(verdict.bytes).text && *human_count(verdict.files).text &&
          *human_age(verdict.ended).text && *human_date(verdict.timestamp).text);
    verdict_clear(&verdict);
}

static void fuzz(bytes_t input)
{
    json_t *reply = json_parse(input);
    read_verdict(reply);

    top_actions_t actions = {0};
    top_actions_update(&actions, reply, 0);
    top_actions_update(&actions, reply, SECONDS(5));
    for (size_t i = 0; i < actions.count; i++)
        CHECK(actions.items[i].percent >= -1 && actions.items[i].percent <= 100);
    top_actions_update(&actions, NULL, 0);
    json_destroy(&reply);
}
