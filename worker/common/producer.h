/* A reply that is made a piece at a time, and only when there is credit to send that piece. */
#pragma once

#include "base/problem.h"
#include "base/runtime/blob.h"
#include "worker/common/waitlist.h"

typedef struct producer producer_t;

/* Make it the first member of a struct that holds the position in the reply. */
struct producer {
    /* Appends to `out` until that has `limit` bytes or the reply is complete, and then sets
     * `finished`. It may go over the limit to complete an entry or a row. */
    status_t (*produce)(producer_t *producer, blob_t *out, size_t limit, problem_t *problem);
    void (*destroy)(producer_t *producer); /* frees what else it holds; may be NULL */
    blob_t *source; /* what it reads from, and so keeps in memory. The reference is its own */
    size_t size;    /* of the whole reply; not used for a stream */
    bool finished;
    bool is_verbatim; /* the reply is the source's bytes */

    /* A stream that has nothing to give yet puts this on a waiting list. It is asked again once
     * that is woken, and also every few seconds, so that the caller hears from it. */
    wakeup_t more;
};

/* A producer of the blob's bytes. It takes a reference of its own. */
producer_t *producer_of_blob(blob_t *blob);

void producer_destroy(producer_t **producer);

/* For `produce`: moves bytes from *rest to `out`, within the limit. True once *rest is empty. */
bool producer_copy(bytes_t *rest, blob_t *out, size_t limit);
