/* Some of one client's backups, in order of time. All zeroes is empty. */
#pragma once

#include "worker/burp/reply.h"

typedef struct {
    backup_key_t *keys;
    uint32_t count;
} backup_set_t;

void backup_set_clear(backup_set_t *set);
MUST_CHECK backup_set_t backup_set_copy(const backup_set_t *set);

/* How many of its backups are older than this one. */
uint32_t backup_set_place(const backup_set_t *set, backup_key_t key);
bool backup_set_has(const backup_set_t *set, backup_key_t key);

/* Each does nothing if the set is so already. */
void backup_set_add(backup_set_t *set, backup_key_t key);
void backup_set_remove(backup_set_t *set, backup_key_t key);
