/* The file that holds one burp client's catalog.
 *
 * It starts with a header: a mark, the format, and the reference to a frame with the summary. That
 * has the client's name, its backups, and the roots of two trees: every path in burp's order, and
 * the totals of every directory in postorder. */
#pragma once

#include "worker/catalog/backup_set.h"
#include "worker/catalog/tree.h"

enum { CATALOG_HEADER_SIZE = 64 };

typedef struct {
    bytes_t burp_client;
    backup_set_t backups; /* by slot */
    bytes_t paths, totals;
} summary_t;

typedef struct {
    summary_t summary;
    int64_t size;
    frame_reader_t frames;
    blob_t *content; /* what the summary points into */
} catalog_file_t;

/* NULL if it can't be opened just now. A file that is missing, or has another format, counts as
 * damaged: it then reads as empty, and frames.is_damaged is set. */
MUST_CHECK catalog_file_t *catalog_file_open(const char *path, problem_t *problem);
void catalog_file_close(catalog_file_t **file);

/* `root` is one of the summary's. */
void catalog_file_read(catalog_file_t *file, bytes_t root, tree_cursor_t *cursor);

/* Completes a file whose frames began at CATALOG_HEADER_SIZE. */
void catalog_file_finish(frame_writer_t *out, const summary_t *summary);
