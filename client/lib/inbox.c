#include "client/lib/inbox.h"

void inbox_init(inbox_t *inbox)
{
    TAILQ_INIT(&inbox->ready);
    TAILQ_INIT(&inbox->streams);
}

void inbox_add_stream(inbox_t *inbox, call_t *stream)
{
    TAILQ_INSERT_TAIL(&inbox->streams, stream, in_streams);
}

call_t *inbox_find_stream(const inbox_t *inbox, uint64_t id)
{
    call_t *stream;
    TAILQ_FOREACH(stream, &inbox->streams, in_streams)
        if (stream->id == id)
            break;
    return stream;
}

void inbox_add(inbox_t *inbox, call_t *reply)
{
    reply->list = &inbox->ready;
    TAILQ_INSERT_TAIL(&inbox->ready, reply, in_list);
    if (reply->is_chunk)
        TAILQ_INSERT_TAIL(&reply->stream->chunks, reply, in_streams);
}

call_t *inbox_take(inbox_t *inbox, call_t *call)
{
    call_t *reply = call;
    if (!call)
        reply = TAILQ_FIRST(&inbox->ready);
    else if (!TAILQ_EMPTY(&call->chunks))
        reply = TAILQ_FIRST(&call->chunks);
    if (!reply || reply->list != &inbox->ready)
        return NULL;
    TAILQ_REMOVE(&inbox->ready, reply, in_list);
    reply->list = NULL;
    if (reply->is_chunk)
        TAILQ_REMOVE(&reply->stream->chunks, reply, in_streams);
    else if (reply->request.is_stream)
        TAILQ_REMOVE(&inbox->streams, reply, in_streams);
    return reply;
}

bool inbox_drop_chunks(inbox_t *inbox, call_t *stream)
{
    bool had_chunks = !TAILQ_EMPTY(&stream->chunks);
    while (!TAILQ_EMPTY(&stream->chunks)) {
        call_t *chunk = inbox_take(inbox, stream);
        burpmq_reply_destroy(&chunk);
    }
    return had_chunks;
}
