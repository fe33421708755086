#include "proto/credentials.h"

#include <sodium.h>

static bool read_broker(credentials_t *credentials, const ini_t *ini, const char *section,
                        problem_t *problem)
{
    const ini_entry_t *endpoint = ini_require(ini, section, "endpoint", problem);
    if (!endpoint)
        return false;
    if (credentials->broker_count == BROKERS_MAX) {
        problem_set(problem, "is one too many: the limit is %d brokers", BROKERS_MAX);
        return ini_blame(ini, endpoint, problem);
    }
    if (!value_endpoint(bytes_of(endpoint->value), problem))
        return ini_blame(ini, endpoint, problem);
    broker_address_t *broker = &credentials->brokers[credentials->broker_count++];
    snprintf(broker->endpoint, sizeof broker->endpoint, "%s", endpoint->value);
    return curve_key_read(ini, section, "public_key", &broker->public_key, problem);
}

bool credentials_from(credentials_t *credentials, const ini_t *ini, problem_t *problem)
{
    *credentials = (credentials_t){0};
    if (!ini_check_format(ini, "credentials", 1, problem) ||
        !key_pair_read(ini, "credentials", &credentials->own, problem))
        return false;

    const char *section = "";
    const ini_entry_t *entry;
    for (size_t i = 0; (entry = ini_entry(ini, i)); i++) {
        bool opens_section = strcmp(entry->section, section) != 0;
        section = entry->section;
        if (opens_section && bytes_start_with(bytes_of(section), "broker") &&
            !read_broker(credentials, ini, section, problem))
            return false;
    }
    return credentials->broker_count > 0 || read_broker(credentials, ini, "broker 1", problem);
}

bool credentials_load(credentials_t *credentials, const char *path, problem_t *problem)
{
    ini_t *ini = ini_load(path, problem);
    bool done = ini && credentials_from(credentials, ini, problem);
    ini_destroy(&ini);
    return done;
}

void credentials_wipe(credentials_t *credentials)
{
    sodium_memzero(credentials, sizeof *credentials);
}

void credentials_generate(credentials_t *credentials, bytes_t endpoints,
                          const curve_key_t *broker_key)
{
    *credentials = (credentials_t){0};
    key_pair_generate(&credentials->own);
    while (endpoints.size && credentials->broker_count < BROKERS_MAX) {
        bytes_t rest = bytes_take_item(&endpoints);
        const char *start = "";
        if (bytes_skip(&rest, "tcp://*:") || bytes_skip(&rest, "tcp://0.0.0.0:"))
            start = "tcp://127.0.0.1:";
        else if (bytes_skip(&rest, "tcp://[::]:"))
            start = "tcp://[::1]:";
        broker_address_t *broker = &credentials->brokers[credentials->broker_count++];
        snprintf(broker->endpoint, sizeof broker->endpoint, "%s%.*s", start, BYTES_ARGS(rest));
        broker->public_key = *broker_key;
    }
}

char *credentials_format(const credentials_t *credentials, const char *holder)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    fprintf(out,
            "# burpmq credentials for %s. Keep this file secret.\n"
            "[Credentials]\nformat = 1\npublic_key = %s\nsecret_key = %s\n\n"
            "# One section for each broker. The first that answers is used.",
            holder, curve_key_hex(&credentials->own.public_key).text,
            curve_key_hex(&credentials->own.secret_key).text);
    for (size_t i = 0; i < credentials->broker_count; i++)
        fprintf(out, "\n[Broker %zu]\nendpoint = %s\npublic_key = %s\n", i + 1,
                credentials->brokers[i].endpoint,
                curve_key_hex(&credentials->brokers[i].public_key).text);
    fclose(out);
    return text;
}
