/* The next state of one client's file, as the writer's thread makes it.
 *
 * The new file takes the old one's name only when it is whole, so a crash leaves the old one, and a
 * question that is reading the old one is not disturbed. Nothing is synced: what a power cut spoils
 * is noticed as damage, and is read from burp again. */
#pragma once

#include "worker/catalog/catalog_dir.h"
#include "worker/catalog/merge.h"

typedef enum {
    DRAFT_OK,
    DRAFT_BAD_BACKUP, /* the client's other backups may fare better */
    DRAFT_UNWRITABLE, /* they would not */
} draft_outcome_t;

typedef struct {
    catalog_dir_t *dir;
    char *burp_client;
    backup_key_t added;   /* its number is 0 if backups are only dropped */
    backup_set_t backups; /* those to keep; after draft_commit, those that the file has */
    int64_t size;         /* of the file, likewise before and after */
    int64_t max_size;
    atomic_bool cancelled;

    /* After a failure, the functions below do nothing. */
    draft_outcome_t outcome;
    problem_t problem;
    spool_t *spool;
} draft_t;

void draft_clear(draft_t *draft);

/* Fails if a backup with this many entries is sure not to fit, so that burp needn't list it. */
void draft_check_room(draft_t *draft, int64_t entries);

/* The added backup's entries come next, from the first. */
void draft_begin(draft_t *draft);
void draft_add(draft_t *draft, bytes_t batch);

/* Replaces the file, or deletes it if no backup is left. Of a damaged file, nothing is kept. */
void draft_commit(draft_t *draft);
