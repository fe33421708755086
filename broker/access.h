/* The keys that may connect now: those in state_dir, which is watched, and those of the programs
 * that this broker has started, which exist only in memory. */
#pragma once

#include "conf/keyring.h"
#include "conf/settings.h"

typedef struct access access_t;

access_t *access_new(const settings_t *settings);
void access_destroy(access_t **access);

/* Rereads the keyring if its file has changed. One that stays unreadable for a second counts as
 * empty. Grants that were handed out before are no longer valid afterwards. */
void access_refresh(access_t *access, nanos_t now);

/* Grows whenever the keys change. */
uint64_t access_generation(const access_t *access);

void access_add_local(access_t *access, const grant_t *grant);
const grant_t *access_find(const access_t *access, const curve_key_t *key);

/* The grants by number, and then NULL. */
const grant_t *access_grant(const access_t *access, size_t index);
