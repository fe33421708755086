#include "base/value.h"

#include <strings.h>

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

typedef struct {
    const char *suffix;
    int64_t factor;
} unit_t;

bool value_boolean(const char *text, bool *value, problem_t *problem)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2 == 1;
            return true;
        }
    }
    return FAIL(problem, "must be true or false, not \"%s\"", text);
}

/* Removes the leading digits. Fails if there are none, or too many. */
static bool take_digits(bytes_t *text, int64_t *value)
{
    size_t size = 0;
    for (*value = 0; size < text->size && text->data[size] >= '0' && text->data[size] <= '9';
         size++)
        if (__builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, text->data[size] - '0', value))
            return false;
    *text = bytes_after(*text, size);
    return size > 0;
}

/* A decimal number and one of the units, which end with a NULL suffix. */
static bool read_quantity(const char *text, const unit_t *units, int64_t *value)
{
    bytes_t rest = bytes_of(text);
    int64_t whole;
    double fraction = 0, place = 1;
    if (!take_digits(&rest, &whole))
        return false;
    if (bytes_skip(&rest, "."))
        for (; rest.size && rest.data[0] >= '0' && rest.data[0] <= '9'; rest = bytes_after(rest, 1))
            fraction += (rest.data[0] - '0') * (place /= 10);
    rest = bytes_trim(rest);
    for (const unit_t *unit = units; unit->suffix; unit++)
        if (strcasecmp(rest.data, unit->suffix) == 0)
            return (unit->factor > 1 || place == 1) &&
                   !__builtin_mul_overflow(whole, unit->factor, value) &&
                   !__builtin_add_overflow(*value, (int64_t)(fraction * (double)unit->factor + 0.5),
                                           value);
    return false;
}

bool value_count(const char *text, int64_t *value, problem_t *problem)
{
    bytes_t rest = bytes_of(text);
    return (take_digits(&rest, value) && rest.size == 0) ||
           FAIL(problem, "must be a whole number, not \"%s\"", text);
}

bool value_size(const char *text, int64_t *value, problem_t *problem)
{
    static const unit_t units[] = {{"", 1},         {"K", 1 << 10}, {"KB", 1 << 10}, {"M", 1 << 20},
                                   {"MB", 1 << 20}, {"G", 1 << 30}, {"GB", 1 << 30}, {0}};
    return read_quantity(text, units, value) ||
           FAIL(problem, "must be a size such as 4096, 64K, 16M or 1G, not \"%s\"", text);
}

bool value_duration(const char *text, nanos_t *value, problem_t *problem)
{
    static const unit_t units[] = {{"", SECONDS(1)},
                                   {"s", SECONDS(1)},
                                   {"m", SECONDS(60)},
                                   {"h", SECONDS(3600)},
                                   {"d", SECONDS(86400)},
                                   {"w", SECONDS(604800)},
                                   {0}};
    return read_quantity(text, units, value) ||
           FAIL(problem, "must be seconds, or a time such as 0.5s, 10m or 36h, not \"%s\"", text);
}

bool value_age(const char *text, int64_t *seconds, problem_t *problem)
{
    nanos_t age;
    if (!value_duration(text, &age, problem) || !strpbrk(text, "smhdwSMHDW"))
        return FAIL(problem, "must be an age with its unit, such as 12h, 30d or 2w, not \"%s\"",
                    text);
    *seconds = age / SECONDS(1);
    return true;
}

bool value_percent(const char *text, int64_t *value, problem_t *problem)
{
    static const unit_t units[] = {{"", 100}, {"%", 1}, {0}};
    return (read_quantity(text, units, value) && *value <= 100) ||
           FAIL(problem, "must be a share such as 50%% or 0.5, not \"%s\"", text);
}

static bool is_made_of(bytes_t text, const char *alphabet)
{
    for (size_t i = 0; i < text.size; i++)
        if (!bytes_hold(bytes_of(alphabet), text.data[i]))
            return false;
    return text.size > 0;
}

bool value_name(bytes_t text, problem_t *problem)
{
    return (text.size < NAME_SIZE && is_made_of(text, LETTERS_AND_DIGITS "._-@")) ||
           FAIL(problem, "must be 1 to %d letters, digits or any of . _ - @, not \"%.*s\"",
                NAME_SIZE - 1, BYTES_ARGS(text));
}

static bool take_host(bytes_t *rest, char host[static ENDPOINT_SIZE])
{
    bool in_brackets = bytes_skip(rest, "[");
    bytes_t name = bytes_take_until(rest, in_brackets ? ']' : ':');
    bytes_t spelled = bytes_are(name, "*") ? bytes_of("0.0.0.0") : name;
    snprintf(host, ENDPOINT_SIZE, "%.*s", BYTES_ARGS(spelled));
    return in_brackets ? is_made_of(name, LETTERS_AND_DIGITS ":.%") && bytes_skip(rest, "]")
                       : is_made_of(name, LETTERS_AND_DIGITS "._-*");
}

bool value_address(bytes_t text, address_t *address, problem_t *problem)
{
    bytes_t rest = text;
    return (text.size < ENDPOINT_SIZE && bytes_skip(&rest, "tcp://") &&
            take_host(&rest, address->host) && bytes_skip(&rest, ":") &&
            take_digits(&rest, &address->port) && rest.size == 0 && address->port > 0 &&
            address->port <= UINT16_MAX) ||
           FAIL(problem, "must read tcp://HOST:PORT or tcp://[IPV6]:PORT, not \"%.*s\"",
                BYTES_ARGS(text));
}

bool value_endpoint(bytes_t text, problem_t *problem)
{
    return value_address(text, &(address_t){0}, problem);
}

bool value_list(const char *text, bool (*check)(bytes_t, problem_t *), problem_t *problem)
{
    bytes_t rest = bytes_of(text);
    do {
        if (!check(bytes_take_item(&rest), problem))
            return false;
    } while (rest.size);
    return true;
}
