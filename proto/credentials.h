/* A credentials file: its holder's key pair, and the brokers to use, in order of preference. */
#pragma once

#include "base/value.h"
#include "proto/curve_key.h"

enum { BROKERS_MAX = 8 };

typedef struct {
    char endpoint[ENDPOINT_SIZE];
    curve_key_t public_key;
} broker_address_t;

typedef struct {
    key_pair_t own;
    broker_address_t brokers[BROKERS_MAX];
    size_t broker_count;
} credentials_t;

MUST_CHECK bool credentials_load(credentials_t *credentials, const char *path, problem_t *problem);
MUST_CHECK bool credentials_from(credentials_t *credentials, const ini_t *ini, problem_t *problem);
void credentials_wipe(credentials_t *credentials);

/* A new key pair, for brokers that share `broker_key`. `endpoints` is a checked, comma-separated
 * list; one that stands for every address of a host becomes its loopback address. */
void credentials_generate(credentials_t *credentials, bytes_t endpoints,
                          const curve_key_t *broker_key);

/* The file's text, or NULL without memory. It holds the secret key. */
MUST_CHECK char *credentials_format(const credentials_t *credentials, const char *holder);
