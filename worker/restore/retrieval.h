/* Gets a selection's files from burp into a staging directory, and checks them. It runs on a
 * thread. */
#pragma once

#include <stdatomic.h>

#include "worker/restore/burp_run.h"
#include "worker/restore/selection.h"
#include "worker/restore/staging.h"

typedef struct {
    burp_run_t burp; /* filled in down to `backup` */
    const char *data_dir;
    selection_t *selection; /* with all its entries */
    bool wants_one_file;
    bool is_rebuilt; /* burp may make its files from later ones and deltas */
    int64_t max_size;
    int64_t reserved; /* the bytes that other restores may still write */

    /* The loop may use these at any time. */
    atomic_bool is_cancelled;
    _Atomic int64_t total, written; /* bytes */

    staging_t staging; /* for the caller to remove, whatever the outcome */
} retrieval_t;

/* With STATUS_OK, each item has its outcome, and none is ITEM_DOUBTED. */
MUST_CHECK status_t retrieval_run(retrieval_t *retrieval, problem_t *problem);
