#include "worker/burp/reply_reader.h"

#include <yajl/yajl_parse.h>

#include "base/runtime/alloc.h"
#include "base/runtime/json.h"
#include "proto/message.h"
#include "worker/common/held.h"

struct reply_reader {
    context_t *context;
    blob_t *reply;
    yajl_handle checker;
    bool invalid;
};

reply_reader_t *reply_reader_new(context_t *context)
{
    blob_t *empty = blob_new();
    reply_reader_t *reader = NEW(reply_reader_t);
    *reader =
        (reply_reader_t){context, held_acquire(context, empty), must(yajl_alloc(NULL, NULL, NULL))};
    yajl_config(reader->checker, yajl_dont_validate_strings, 1);
    blob_release(&empty);
    return reader;
}

void reply_reader_destroy(reply_reader_t **reader)
{
    if (!*reader)
        return;
    held_release((*reader)->context, &(*reader)->reply);
    yajl_free((*reader)->checker);
    free(*reader);
    *reader = NULL;
}

status_t reply_reader_feed(reply_reader_t *reader, bytes_t part, problem_t *problem)
{
    if (reader->invalid)
        return STATUS_OK;
    const settings_t *settings = reader->context->settings;
    size_t size = reader->reply->size + part.size, most = settings_largest_reply(settings);
    if (size > most) {
        problem_set(problem, "the reply is over the worker's %s of %zu bytes",
                    most == (size_t)settings->worker.max_reply ? "max_reply" : "max_held", most);
        return STATUS_TOO_LARGE;
    }
    if (size > CHUNK_SIZE && !held_has_room(reader->context, part.size)) {
        *problem = held_explain(reader->context);
        return STATUS_BUSY;
    }
    if (!held_append(reader->context, reader->reply, part)) {
        problem_set(problem,
                    "the worker has no memory for over %zu bytes of reply. Lower max_reply, or "
                    "give it more",
                    size);
        return STATUS_TOO_LARGE;
    }
    reader->invalid =
        yajl_parse(reader->checker, (const unsigned char *)part.data, part.size) != yajl_status_ok;
    return STATUS_OK;
}

static status_t read_warning(bytes_t reply, problem_t *problem)
{
    json_t *json = json_parse(reply);
    bytes_t warning = bytes_of(json_text(json, "warning"));
    bool absent = bytes_start_with(warning, NO_SUCH_CLIENT) || bytes_are(warning, NO_SUCH_BACKUP);
    problem_set(problem, "%.*s", BYTES_ARGS(warning));
    json_destroy(&json);
    return absent ? STATUS_NOT_FOUND : STATUS_BURP_ERROR;
}

status_t reply_reader_finish(reply_reader_t *reader, problem_t *problem)
{
    blob_trim(reader->reply);
    bytes_t reply = blob_bytes(reader->reply);
    reader->invalid |=
        yajl_complete_parse(reader->checker) != yajl_status_ok || !bytes_start_with(reply, "{");
    if (reader->invalid) {
        problem_set(problem, INVALID_REPLY);
        return STATUS_BURP_ERROR;
    }
    return bytes_start_with(reply, "{\"warning\"") ? read_warning(reply, problem) : STATUS_OK;
}

bool reply_reader_is_invalid(const reply_reader_t *reader)
{
    return reader->invalid;
}

blob_t *reply_reader_reply(const reply_reader_t *reader)
{
    return reader->reply;
}
