/* Rebuilds burp's reply about one backup from a recent `c:X` and what is cached of that backup. */
#pragma once

#include "worker/burp/reply_offsets.h"
#include "worker/cache/file_index.h"
#include "worker/common/producer.h"

/* Each takes `head`, which offsets_head has made for a query of its kind. */

/* `fragment` is a log's, or NULL for the backup alone. */
producer_t *splice_fragment(blob_t *head, blob_t *fragment);

/* The listing is printed from the index as it is sent. `place` is what file_index_find gives for
 * the path: found, or missing. */
producer_t *splice_listing(blob_t *head, bytes_t path, const file_index_t *index,
                           const index_place_t *place);
