/* One restore, from its wait for a turn to the last byte of its archive.
 *
 * It has a thread of its own, which runs burp, reads the staged files and removes them. */
#pragma once

#include "worker/restore/listing.h"

typedef struct restore restore_t;

typedef enum {
    RESTORE_WAITING,
    RESTORE_LISTING,
    RESTORE_RETRIEVING,
    RESTORE_CONFIRMING,
    RESTORE_SENDING,
    RESTORE_ENDED,
} restore_stage_t;

/* What all restores work with. */
typedef struct {
    context_t *context;
    fetcher_t *fetcher;
    catalog_t *catalog;
    inventory_t *inventory;
} restore_sources_t;

typedef struct {
    bytes_t burp_client, key_name, password;
    uint32_t backup;
    selection_t *selection; /* with its paths chosen */
    bool wants_one_file;
    priority_t priority;
} restore_spec_t;

/* Takes the selection, and copies the rest. `sources` must outlive it. */
restore_t *restore_new(const restore_sources_t *sources, const restore_spec_t *spec);

/* Waits for its thread, which is quick once it is idle. */
void restore_destroy(restore_t **restore);

/* For its reader. */

/* Wakes it when the stage has changed, or a piece has become ready. */
void restore_await(restore_t *restore, wakeup_t *wakeup);
restore_stage_t restore_stage(const restore_t *restore);

/* The bytes that burp has restored, and all that it is to. Both are 0 until they are known. */
void restore_progress(const restore_t *restore, int64_t *done, int64_t *total);

/* What the archive will hold. */
typedef struct {
    size_t entries, failed;
    int64_t bytes;
} restore_totals_t;

/* NULL unless it got as far as RESTORE_SENDING. */
const selection_t *restore_outcomes(const restore_t *restore, restore_totals_t *totals);

/* Adds the archive's next piece, if that is ready. */
bool restore_take(restore_t *restore, blob_t *out);

/* In RESTORE_ENDED. */
status_t restore_status(const restore_t *restore, problem_t *problem);

/* The reader has gone. This stops burp. */
void restore_release(restore_t *restore);

/* For the queue. */

/* What the other restores take. */
typedef struct {
    size_t memory;
    int64_t disk; /* that they have yet to write */
} restore_load_t;

void restore_begin(restore_t *restore, restore_load_t others, nanos_t now);
void restore_add_load(const restore_t *restore, restore_load_t *load);
const char *restore_client(const restore_t *restore);

/* Whether it has, or is about to take, one of the slots of burp's server. */
bool restore_has_turn(const restore_t *restore);

/* Whether it has been released, and has nothing more to do. */
bool restore_is_idle(const restore_t *restore);

#define RESTORES_ARE_OFF "the worker does not restore files. Set restore = true in its [Worker]"
