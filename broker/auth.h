/* The keys that may connect now: those in state_dir, which is watched, and those of the programs
 * that this broker has started, which exist only in memory. */
#pragma once

#include "conf/keyring.h"
#include "conf/settings.h"

typedef struct auth auth_t;

auth_t *auth_new(const settings_t *settings);
void auth_destroy(auth_t **auth);

/* Rereads the keys if their file has changed. Grants that were returned before are then invalid.
 *
 * A file that stays missing, forbidden or malformed for a second counts as empty. A failure that
 * says nothing about the file, such as a lack of descriptors, leaves the keys as they were. */
void auth_refresh(auth_t *auth, nanos_t now);

/* Grows whenever the keys change. */
uint64_t auth_generation(const auth_t *auth);

void auth_add_local(auth_t *auth, const grant_t *grant);
const grant_t *auth_find(const auth_t *auth, const curve_key_t *key);

/* The grants by number, and then NULL. */
const grant_t *auth_grant(const auth_t *auth, size_t index);
