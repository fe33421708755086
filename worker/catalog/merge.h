/* Writes a client's file anew, with one backup more, or some fewer. It is one pass over the old
 * file and the spool, wherever in time the new backup belongs. */
#pragma once

#include <stdatomic.h>

#include "worker/catalog/catalog_file.h"
#include "worker/catalog/spool.h"

typedef struct {
    bytes_t burp_client;
    const backup_set_t *backups; /* of the new file. Each but `added` must be in the old one */
    catalog_file_t *old;         /* or NULL */
    spool_t *spool;              /* or NULL. It must have been rewound */
    backup_key_t added;          /* the spool's backup, which the old file lacks */
    const atomic_bool *cancelled;
} merge_t;

/* The file is whole only if the writer has not failed, neither input has turned out to be damaged,
 * and it was not cancelled. */
void merge_write(const merge_t *merge, frame_writer_t *out);
