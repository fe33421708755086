/* Writes a selection's items as a tar archive, a piece at a time. It reads the disk, so it is for a
 * thread.
 *
 * A piece ends between two entries, or else over 1,024 bytes before the end of a file. So whoever
 * has had only some pieces can add one more header, and be sure that the archive reads as cut
 * short. */
#pragma once

#include "worker/restore/selection.h"
#include "worker/restore/staging.h"

typedef struct tar_writer tar_writer_t;

/* If any item has failed, the archive gets no mark at its end. */
tar_writer_t *tar_writer_new(const selection_t *selection, const staging_t *staging);
void tar_writer_destroy(tar_writer_t **writer);

/* Replaces what `piece` holds. It is left empty after the last. */
MUST_CHECK bool tar_write(tar_writer_t *writer, blob_t *piece, problem_t *problem);
