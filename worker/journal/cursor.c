#include "worker/journal/cursor.h"

#include <inttypes.h>

#define VERSION "1"

void cursor_print(FILE *out, const cursor_t *cursor)
{
    fprintf(out, VERSION "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64, cursor->journal,
            cursor->serial, cursor->complete_until, cursor->floor);
}

static bool take_number(bytes_t *text, int64_t most, int64_t *number)
{
    static const char digits[] = "0123456789abcdef";
    if (!bytes_skip(text, "-"))
        return false;
    bytes_t word = bytes_take_until(text, '-');
    *number = 0;
    for (size_t i = 0; i < word.size; i++) {
        const char *digit = memchr(digits, word.data[i], sizeof digits - 1);
        if (!digit || *number > most / 16)
            return false;
        *number = *number * 16 + (digit - digits);
    }
    return word.size && *number <= most;
}

bool cursor_parse(bytes_t text, cursor_t *cursor, problem_t *problem)
{
    bool valid = bytes_skip(&text, VERSION) && take_number(&text, INT64_MAX, &cursor->journal) &&
                 take_number(&text, CURSOR_TIME_MAX * 1000000, &cursor->serial) &&
                 take_number(&text, CURSOR_TIME_MAX, &cursor->complete_until) &&
                 take_number(&text, CURSOR_TIME_MAX, &cursor->floor) && !text.size;
    return valid || FAIL(problem, "the cursor is damaged, or is from a later release");
}
