/* Credentials and keyrings that are read can be written and read again. */
#include "tests/fuzz/fuzz.h"

#include "conf/keyring.h"

/* The text written for what was read, or NULL. */
static char *rewrite(bytes_t text, bool as_keyring)
{
    problem_t problem;
    credentials_t credentials;
    char *written = NULL;
    ini_t *ini = ini_parse(text, "file", &problem);
    keyring_t *keyring = ini && as_keyring ? keyring_from(ini, &problem) : NULL;
    if (keyring)
        written = keyring_format(keyring);
    else if (ini && !as_keyring && credentials_from(&credentials, ini, &problem))
        written = credentials_format(&credentials, "holder");
    keyring_destroy(&keyring);
    ini_destroy(&ini);
    return written;
}

static void fuzz(bytes_t input)
{
    for (int as_keyring = 0; as_keyring < 2; as_keyring++) {
        char *first = rewrite(input, as_keyring);
        char *second = first ? rewrite(bytes_of(first), as_keyring) : NULL;
        CHECK(!first == !second);
        free(first);
        free(second);
    }
}
