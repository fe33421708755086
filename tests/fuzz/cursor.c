/* A cursor is refused with a reason, or is within its bounds and reads back as it is printed. */
#include "tests/fuzz/fuzz.h"

#include "worker/common/printout.h"
#include "worker/journal/cursor.h"

static void fuzz(bytes_t input)
{
    cursor_t cursor, again;
    problem_t problem = {""};
    if (!cursor_parse(input, &cursor, &problem)) {
        CHECK(*problem.text);
        return;
    }
    CHECK(cursor.complete_until <= CURSOR_TIME_MAX && cursor.floor <= CURSOR_TIME_MAX);
    printout_t printout;
    cursor_print(printout_open(&printout), &cursor);
    char *text = printout_take(&printout);
    CHECK(cursor_parse(bytes_of(text), &again, &problem));
    CHECK(memcmp(&cursor, &again, sizeof cursor) == 0);
    free(text);
}
