/* A cursor file is refused with a reason, or is saved as one that reads back the same. */
#include "tests/fuzz/fuzz.h"

#include "client/cli/events/positions.h"

static char *rewrite(bytes_t text)
{
    positions_t positions = {0};
    problem_t problem = {""};
    char *saved =
        positions_parse(&positions, text, "cursor", &problem) ? positions_format(&positions) : NULL;
    CHECK(saved || *problem.text);
    positions_clear(&positions);
    return saved;
}

static void fuzz(bytes_t input)
{
    char *saved = rewrite(input);
    char *again = saved ? rewrite(bytes_of(saved)) : NULL;
    CHECK(!saved || (again && strcmp(saved, again) == 0));
    free(again);
    free(saved);
}
