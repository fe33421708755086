/* Whatever burp replies, one reply to a line, a client's questions come to an end, and it gets a
 * verdict that is good only with a backup's figures. What has been announced is not news again. */
#include "tests/fuzz/fuzz.h"

#include "worker/inventory/announcer.h"
#include "worker/inventory/news.h"
#include "worker/inventory/plan.h"

static void announce(announcer_t *announcer, client_record_t *record)
{
    (void)!news_of_backups(announcer->journal, record, true);
    char *stored = announced_encode(&record->announced);
    announced_clear(&record->announced);
    record->announced = announced_decode(bytes_of(stored));
    free(stored);
    size_t changes = announcer->changes->count;
    (void)!news_of_backups(announcer->journal, record, true);
    CHECK(announcer->changes->count == changes);
}

static void fuzz(bytes_t input)
{
    client_record_t *record = client_record_new(bytes_of("web"));
    changes_t changes = {0};
    pace_t pace = pace_of(1);
    static const settings_t settings = {.worker.server = "default"};
    announcer_t announcer = {&settings, .changes = &changes};
    announcer_start(&announcer);
    for (nanos_t now = 1; input.size; now += SECONDS(5), bytes_skip(&input, "\n")) {
        fetch_result_t result = {STATUS_OK, "", blob_of(bytes_take_until(&input, '\n'))};
        json_t *json = json_parse(blob_bytes(result.reply));
        if (reply_row(json))
            client_record_note_row(record, reply_row(json), &changes, now);
        plan_check_due(record, &pace, now);
        query_t query;
        for (size_t asked = 0; json && plan_question(record, true, &query) != URGENCY_NONE;
             asked++) {
            CHECK(asked < 30 + result.reply->size);
            client_record_learn(record, &query, &result, &changes, now);
        }
        json_destroy(&json);
        blob_release(&result.reply);
        if (plan_owes_question(record))
            continue;
        announce(&announcer, record);
        client_record_conclude(record);
        (void)!news_of_health(announcer.journal, record,
                              &(health_limits_t){INT32_MAX, INT32_MAX, 50});
        verdict_t verdict =
            verdict_of(&record->evidence, &(health_limits_t){1000, 2000, 50}, 1700000000);
        CHECK(strcmp(verdict.severity, "ok") != 0 || record->evidence.figures.files > 0);
    }
    announcer_stop(&announcer);
    changes_clear(&changes);
    client_record_destroy(&record);
}
