#include "worker/fetch/attempt.h"

#include "base/runtime/alloc.h"
#include "base/runtime/json.h"

attempt_t *attempt_new(struct fetch *fetch, lane_t lane, nanos_t limit, nanos_t now)
{
    attempt_t *attempt = NEW(attempt_t);
    *attempt =
        (attempt_t){.fetch = fetch, .lane = lane, .asked_at = now, .overdue_at = now + limit};
    attempt->reply = blob_new();
    attempt->checker = must(yajl_alloc(NULL, NULL, NULL));
    yajl_config(attempt->checker, yajl_dont_validate_strings, 1);
    return attempt;
}

void attempt_destroy(attempt_t **attempt)
{
    if (!*attempt)
        return;
    blob_release(&(*attempt)->reply);
    yajl_free((*attempt)->checker);
    free(*attempt);
    *attempt = NULL;
}

bool attempt_feed(attempt_t *attempt, bytes_t part)
{
    if (!attempt->reply || attempt->invalid)
        return true;
    attempt->invalid =
        yajl_parse(attempt->checker, (const unsigned char *)part.data, part.size) != yajl_status_ok;
    return blob_append(attempt->reply, part);
}

void attempt_discard(attempt_t *attempt)
{
    blob_release(&attempt->reply);
}

static status_t read_warning(bytes_t reply, problem_t *problem)
{
    json_t *json = json_parse(reply);
    bytes_t warning = bytes_of(json_text(json, "warning"));
    bool absent =
        bytes_start_with(warning, ATTEMPT_NO_SUCH_CLIENT) || bytes_are(warning, "Backup not found");
    problem_set(problem, "%.*s", BYTES_ARGS(warning));
    json_destroy(&json);
    return absent ? STATUS_NOT_FOUND : STATUS_BURP_ERROR;
}

status_t attempt_conclude(attempt_t *attempt, problem_t *problem)
{
    blob_trim(attempt->reply);
    bytes_t reply = blob_bytes(attempt->reply);
    attempt->invalid |=
        yajl_complete_parse(attempt->checker) != yajl_status_ok || !bytes_start_with(reply, "{");
    if (attempt->invalid) {
        problem_set(problem, "burp's reply is not valid JSON. This backup's manifest or log is "
                             "probably corrupt or unreadable: see the burp server's log");
        return STATUS_BURP_ERROR;
    }
    return bytes_start_with(reply, "{\"warning\"") ? read_warning(reply, problem) : STATUS_OK;
}
