/* Who may connect to a broker: the public keys, each with its role and its limits. */
#pragma once

#include "proto/credentials.h"
#include "proto/method.h"

#define DEFAULT_SERVER "default" /* that a request is for if it names none */

typedef enum { ROLE_CLIENT, ROLE_WORKER, ROLE_ADMIN } role_t;

const char *role_name(role_t role);
MUST_CHECK bool role_parse(const char *name, role_t *role, problem_t *problem);

typedef struct {
    char name[NAME_SIZE];
    role_t role;
    curve_key_t public_key;
    char *servers; /* a comma-separated list; "" allows all */
    char *clients; /* as proto/client_limit.h describes */
    bool may_restore;
} grant_t;

/* The copy has its own strings. One that is NULL in `grant` becomes "". */
MUST_CHECK grant_t grant_copy(const grant_t *grant);
void grant_clear(grant_t *copy);

/* Whether they allow the same. */
bool grant_equal(const grant_t *a, const grant_t *b);

/* Checks one glob of `clients`. A problem completes a sentence that starts with the glob's name. */
MUST_CHECK bool grant_check_glob(bytes_t glob, problem_t *problem);

bool grant_covers(const grant_t *grant, bytes_t server);
bool grant_permits(const grant_t *grant, permission_t permission);

/* The server that a request means when it names none. */
bytes_t grant_default_server(const grant_t *grant);

typedef struct {
    grant_t *grants;
    size_t count;
} keyring_t;

MUST_CHECK keyring_t *keyring_new(void);
MUST_CHECK keyring_t *keyring_from(const ini_t *ini, problem_t *problem);
void keyring_destroy(keyring_t **keyring);

/* The file that keyring_from reads. */
MUST_CHECK char *keyring_format(const keyring_t *keyring);

/* The grant, or NULL. It lasts until the keyring changes. */
const grant_t *keyring_by_name(const keyring_t *keyring, const char *name);

/* Copies the grant. */
void keyring_add(keyring_t *keyring, const grant_t *grant);
void keyring_remove(keyring_t *keyring, const grant_t *grant);
