/* Collects what a producer makes. */
#pragma once

#include "tests/fuzz/fuzz.h"
#include "worker/cache/splice.h"

/* Takes the producer, and pulls `step` bytes at a time. The size that it announced must be right.
 */
static inline blob_t *produce_all(producer_t *producer, size_t step)
{
    blob_t *whole = blob_new();
    while (!producer->finished)
        CHECK(producer->produce(producer, whole, whole->size + step, &(problem_t){0}) == STATUS_OK);
    CHECK(whole->size == producer->size);
    producer_destroy(&producer);
    return whole;
}

/* `head`, the listing of the path, and the end of a reply. NULL if the index can't tell. */
static inline blob_t *produce_listing(const char *head, const file_index_t *index, bytes_t path)
{
    index_place_t place = file_index_find(index, path, SIZE_MAX);
    if (place.outcome == PATH_AMBIGUOUS)
        return NULL;
    return produce_all(splice_listing(blob_of(bytes_of(head)), path, index, &place), 100);
}
