/* Collects a child's reply, and checks as it comes that it is JSON and within the limits. */
#pragma once

#include "proto/status.h"
#include "worker/common/context.h"

#define NO_SUCH_CLIENT "Could not find client" /* how burp's warning starts */
#define NO_SUCH_BACKUP "Backup not found"
#define INVALID_REPLY                                                                       \
    "burp's reply is not valid JSON. This backup's manifest or log is probably corrupt or " \
    "unreadable: see the burp server's log"

typedef struct reply_reader reply_reader_t;

reply_reader_t *reply_reader_new(context_t *context);
void reply_reader_destroy(reply_reader_t **reader);

/* Fails with too_large or busy. The reader is then of no further use. */
MUST_CHECK status_t reply_reader_feed(reply_reader_t *reader, bytes_t part, problem_t *problem);

/* At the reply's end. burp's warnings are failures, and so is invalid JSON. */
MUST_CHECK status_t reply_reader_finish(reply_reader_t *reader, problem_t *problem);

/* After invalid JSON, burp is about to exit. */
bool reply_reader_is_invalid(const reply_reader_t *reader);

/* The reference is the reader's. */
blob_t *reply_reader_reply(const reply_reader_t *reader);
