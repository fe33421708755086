/* Sums up what each directory holds in each backup, while the entries pass by in burp's order.
 *
 * The sums are written as entries in postorder, whose versions have these numbers. A directory gets
 * one even if the backup has only what is below it, as with /home above /home/ann. */
#pragma once

#include "worker/catalog/tree.h"

enum { TOTAL_BYTES, TOTAL_FILES, TOTAL_ENTRIES, TOTAL_NUMBERS };

typedef struct totals totals_t;

totals_t *totals_new(frame_writer_t *out, uint32_t slots);
void totals_add(totals_t *totals, const entry_t *entry);

/* Writes what is left, destroys the totals, and returns the root of their tree. */
MUST_CHECK blob_t *totals_finish(totals_t **totals);
