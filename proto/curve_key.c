#include "proto/curve_key.h"

#include <sodium.h>

curve_hex_t curve_key_hex(const curve_key_t *key)
{
    curve_hex_t hex;
    sodium_bin2hex(hex.text, sizeof hex.text, key->bytes, sizeof key->bytes);
    return hex;
}

static bool curve_key_equal(const curve_key_t *a, const curve_key_t *b)
{
    return sodium_memcmp(a->bytes, b->bytes, CURVE_KEY_SIZE) == 0;
}

bool curve_key_parse(const char *hex, curve_key_t *key)
{
    size_t size;
    return sodium_hex2bin(key->bytes, CURVE_KEY_SIZE, hex, strlen(hex), NULL, &size, NULL) == 0 &&
           size == CURVE_KEY_SIZE;
}

bool curve_key_read(const ini_t *ini, const char *section, const char *name, curve_key_t *key,
                    problem_t *problem)
{
    const ini_entry_t *entry = ini_require(ini, section, name, problem);
    if (!entry)
        return false;
    if (curve_key_parse(entry->value, key))
        return true;
    problem_set(problem, "must be %d hexadecimal digits", CURVE_KEY_SIZE * 2);
    return ini_blame(ini, entry, problem);
}

void key_pair_generate(key_pair_t *pair)
{
    crypto_box_keypair(pair->public_key.bytes, pair->secret_key.bytes);
}

bool key_pair_read(const ini_t *ini, const char *section, key_pair_t *pair, problem_t *problem)
{
    if (!curve_key_read(ini, section, "public_key", &pair->public_key, problem) ||
        !curve_key_read(ini, section, "secret_key", &pair->secret_key, problem))
        return false;
    curve_key_t derived;
    if (crypto_scalarmult_base(derived.bytes, pair->secret_key.bytes) == 0 &&
        curve_key_equal(&derived, &pair->public_key))
        return true;
    problem_set(problem, "does not belong to public_key");
    return ini_blame(ini, ini_find(ini, section, "secret_key"), problem);
}
