/* CurveZMQ keys. Files hold them as 64 hexadecimal digits, which need no quoting. */
#pragma once

#include "base/ini.h"

enum { CURVE_KEY_SIZE = 32 };

typedef struct {
    unsigned char bytes[CURVE_KEY_SIZE];
} curve_key_t;

typedef struct {
    char text[CURVE_KEY_SIZE * 2 + 1];
} curve_hex_t;

typedef struct {
    curve_key_t public_key;
    curve_key_t secret_key;
} key_pair_t;

curve_hex_t curve_key_hex(const curve_key_t *key);
MUST_CHECK bool curve_key_parse(const char *hex, curve_key_t *key);
MUST_CHECK bool curve_key_read(const ini_t *ini, const char *section, const char *name,
                               curve_key_t *key, problem_t *problem);

void key_pair_generate(key_pair_t *pair);

/* Reads public_key and secret_key, and checks that they belong together. */
MUST_CHECK bool key_pair_read(const ini_t *ini, const char *section, key_pair_t *pair,
                              problem_t *problem);
