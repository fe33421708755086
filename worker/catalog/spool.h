/* One backup's entries on their way into the catalog. They are kept on disk, so that a backup of
 * any size takes the same memory.
 *
 * They come in batches, and each is sorted. A manifest is nearly always in order already, and then
 * the batches form one run. Otherwise there are several runs, which are merged as they are read. */
#pragma once

#include "worker/catalog/tree.h"

enum { BATCH_SIZE = 4 << 20 };

void batch_add(blob_t *batch, const record_t *record);

typedef struct spool spool_t;

/* Takes the descriptor of an empty file. */
spool_t *spool_new(int fd, const room_t *room);
void spool_destroy(spool_t **spool);

typedef enum { SPOOL_OK, SPOOL_UNWRITABLE, SPOOL_UNSORTED } spool_outcome_t;

MUST_CHECK spool_outcome_t spool_write(spool_t *spool, bytes_t batch, problem_t *problem);

/* Ends the writing. */
MUST_CHECK bool spool_rewind(spool_t *spool, problem_t *problem);

/* The next entry in burp's order, with one span, or NULL. It lasts until the next call. */
const entry_t *spool_next(spool_t *spool);

/* Whether the entries ended early, because they could not be read back. */
bool spool_is_damaged(const spool_t *spool);
