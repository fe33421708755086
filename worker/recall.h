/* Answers requests from what burp has said before, where that is young enough for them. */
#pragma once

#include "conf/settings.h"
#include "worker/request.h"

typedef struct recall recall_t;

typedef struct {
    blob_t *reply; /* a reference for the receiver, or NULL */
    nanos_t asked_at;
    query_t ask; /* without a reply: what burp must be asked */
} plan_t;

recall_t *recall_new(const settings_t *settings);
void recall_destroy(recall_t **recall);

plan_t recall_plan(recall_t *recall, const request_t *request);

/* Notes a valid reply to the query spelled `text`. */
void recall_learn(recall_t *recall, bytes_t text, blob_t *reply, nanos_t asked_at, nanos_t now);

/* Notes that the query has just failed, so that no earlier success outlives that. */
void recall_unlearn(recall_t *recall, bytes_t text);

void recall_tick(recall_t *recall, nanos_t now);
size_t recall_size(const recall_t *recall);
