/* A child's output means the same however it is cut, and a success is valid JSON. */
#include "tests/fuzz/fuzz.h"

#include "base/runtime/json.h"
#include "worker/burp/framing.h"
#include "worker/fetch/attempt.h"

static void conclude(attempt_t *attempt, blob_t *seen)
{
    problem_t problem;
    status_t status = attempt_conclude(attempt, &problem);
    CHECK(blob_append(seen, bytes_of(status_name(status))));
    if (status != STATUS_OK)
        return;
    json_t *json = json_parse(blob_bytes(attempt->reply));
    CHECK(json && blob_append(seen, blob_bytes(attempt->reply)));
    json_destroy(&json);
}

static blob_t *transcribe(bytes_t output, size_t step)
{
    blob_t *seen = blob_new();
    attempt_t *attempt = NULL;
    for (framing_t framing = {0}; output.size;) {
        bytes_t input = {output.data, MIN(step, output.size)}, part;
        output = bytes_after(output, input.size);
        for (framing_event_t event; (event = framing_next(&framing, &input, &part));) {
            CHECK(event == FRAMING_REMARK || (event == FRAMING_BEGIN) == (attempt == NULL));
            if (event == FRAMING_BEGIN)
                attempt = attempt_new(NULL, LANE_PLAIN, 0, 0);
            else if (event == FRAMING_BODY)
                CHECK(attempt_feed(attempt, part));
            else if (event == FRAMING_REMARK)
                CHECK(blob_append(seen, part));
            else
                conclude(attempt, seen), attempt_destroy(&attempt);
        }
    }
    attempt_destroy(&attempt);
    return seen;
}

static void fuzz(bytes_t input)
{
    blob_t *whole = transcribe(input, input.size), *cut = transcribe(input, 1 + input.size % 7);
    CHECK(bytes_equal(blob_bytes(whole), blob_bytes(cut)));
    blob_release(&whole);
    blob_release(&cut);
}
