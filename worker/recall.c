#include "worker/recall.h"

#include "base/alloc.h"
#include "worker/memory.h"

#define REPLY_LIFETIME SECONDS(60)

enum { LARGEST_SHARE = 8 }; /* a whole reply may take one part in this of the budget */

struct recall {
    const settings_t *settings;
    memory_t *memory;
};

typedef struct {
    blob_t *reply;
    nanos_t asked_at;
} kept_reply_t;

recall_t *recall_new(const settings_t *settings)
{
    recall_t *recall = NEW(recall_t);
    recall->settings = settings;
    recall->memory = memory_new(&settings->worker.memory);
    return recall;
}

void recall_destroy(recall_t **recall)
{
    if (*recall)
        memory_destroy(&(*recall)->memory);
    free(*recall);
    *recall = NULL;
}

plan_t recall_plan(recall_t *recall, const request_t *request)
{
    const kept_reply_t *kept = memory_get(recall->memory, request->text);
    if (kept && kept->asked_at >= request->not_before)
        return (plan_t){.reply = blob_share(kept->reply), .asked_at = kept->asked_at};
    return (plan_t){.ask = request->query};
}

static void free_reply(void *value)
{
    kept_reply_t *kept = value;
    blob_release(&kept->reply);
    free(kept);
}

void recall_learn(recall_t *recall, bytes_t text, blob_t *reply, nanos_t asked_at, nanos_t now)
{
    kept_reply_t *kept = memory_get(recall->memory, text);
    if (kept && kept->asked_at > asked_at)
        return;
    if (reply->size > (size_t)recall->settings->worker.memory / LARGEST_SHARE) {
        memory_forget(recall->memory, text);
        return;
    }
    kept = NEW(kept_reply_t);
    *kept = (kept_reply_t){blob_share(reply), asked_at};
    memory_put(recall->memory, text, kept, sizeof *kept + sizeof *reply + reply->size, free_reply,
               now + REPLY_LIFETIME);
}

void recall_unlearn(recall_t *recall, bytes_t text)
{
    memory_forget(recall->memory, text);
}

void recall_tick(recall_t *recall, nanos_t now)
{
    memory_tidy(recall->memory, now);
}

size_t recall_size(const recall_t *recall)
{
    return memory_size(recall->memory);
}
