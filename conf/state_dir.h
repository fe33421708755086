/* The broker's state_dir: its own key pair, the keyring, and admin.creds.
 * A writer holds a lock on the directory, and gives its files to the directory's owner. */
#pragma once

#include "base/file.h"
#include "conf/keyring.h"
#include "conf/settings.h"

#define STATE_DIR_BROKER_KEY "broker.key"
#define STATE_DIR_KEYRING "keys"
#define STATE_DIR_ADMIN "admin.creds"

typedef struct state_dir state_dir_t;

/* Locks the directory and reads it. With `create`, it first makes the directory and the files of a
 * first start, if they are missing. */
MUST_CHECK state_dir_t *state_dir_open(const settings_t *settings, bool create, problem_t *problem);
void state_dir_close(state_dir_t **state);

const key_pair_t *state_dir_broker_keys(const state_dir_t *state);
const keyring_t *state_dir_keyring(const state_dir_t *state);

/* Makes a key for `grant` and writes its credentials to `path`. They list `endpoints`, which is
 * comma-separated, or else the first address on which the broker listens. */
MUST_CHECK bool state_dir_issue(state_dir_t *state, grant_t grant, const char *endpoints,
                                const char *path, const owner_t *owner, problem_t *problem);
MUST_CHECK bool state_dir_revoke(state_dir_t *state, const char *name, problem_t *problem);

/* Reads the keyring alone, with no lock. After a failure, errno is EINVAL if it is malformed. */
MUST_CHECK keyring_t *state_dir_read_keyring(const settings_t *settings, problem_t *problem);
