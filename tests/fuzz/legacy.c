/* Any request in bui-monitor's protocol gets a reply that Burp-UI can read. */
#include "tests/fuzz/fuzz.h"

#include "client/gateway/legacy.h"

static void check_reply(bytes_t reply)
{
    bytes_t body = reply;
    if (bytes_skip(&body, "OK") || bytes_skip(&body, "ER")) {
        uint64_t length = legacy_length(body.data);
        body = bytes_after(body, LEGACY_LENGTH_SIZE);
        CHECK(length == body.size && text_utf8_span(body) == body.size);
    } else {
        CHECK(reply.size == 0 || bytes_are(reply, "KO"));
    }
    free((char *)reply.data);
}

static void fuzz(bytes_t input)
{
    static settings_t *settings;
    settings = settings ? settings : settings_defaults();
    legacy_request_t request = legacy_parse(input, settings);
    CHECK(request.kind != LEGACY_QUERY || request.timeout > 0);
    check_reply(legacy_reply(&request, NULL));
    free(request.query);

    char *text = must_copy(input);
    check_reply(legacy_error(text));
    free(text);
}
