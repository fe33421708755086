/* A child's output means the same however it is cut, and a success is valid JSON. */
#include "tests/fuzz/fuzz.h"

#include "base/runtime/json.h"
#include "worker/burp/framing.h"
#include "worker/burp/reply_reader.h"

static void conclude(reply_reader_t *reader, blob_t *seen)
{
    problem_t problem;
    status_t status = reply_reader_finish(reader, &problem);
    CHECK(blob_append(seen, bytes_of(status_name(status))));
    if (status != STATUS_OK)
        return;
    json_t *json = json_parse(blob_bytes(reply_reader_reply(reader)));
    CHECK(json && blob_append(seen, blob_bytes(reply_reader_reply(reader))));
    json_destroy(&json);
}

static blob_t *transcribe(bytes_t output, size_t step)
{
    blob_t *seen = blob_new();
    static const settings_t settings = {.worker = {.max_reply = 1 << 20, .max_held = 1 << 20}};
    context_t context = {&settings};
    reply_reader_t *reader = NULL;
    for (framing_t framing = {0}; output.size;) {
        bytes_t input = {output.data, MIN(step, output.size)}, part;
        output = bytes_after(output, input.size);
        for (framing_event_t event; (event = framing_next(&framing, &input, &part));) {
            CHECK(event == FRAMING_REMARK || (event == FRAMING_BEGIN) == (reader == NULL));
            if (event == FRAMING_BEGIN)
                reader = reply_reader_new(&context);
            else if (event == FRAMING_BODY)
                CHECK(reply_reader_feed(reader, part, &(problem_t){0}) == STATUS_OK);
            else if (event == FRAMING_REMARK)
                CHECK(blob_append(seen, part));
            else
                conclude(reader, seen), reply_reader_destroy(&reader);
        }
    }
    reply_reader_destroy(&reader);
    return seen;
}

static void fuzz(bytes_t input)
{
    blob_t *whole = transcribe(input, input.size), *cut = transcribe(input, 1 + input.size % 7);
    CHECK(bytes_equal(blob_bytes(whole), blob_bytes(cut)));
    blob_release(&whole);
    blob_release(&cut);
}
