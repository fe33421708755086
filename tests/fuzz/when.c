/* --since gives a moment that is not in the future, or a reason. A date ends after it begins. */
#include "tests/fuzz/fuzz.h"

#include "client/cli/when.h"

static void fuzz(bytes_t input)
{
    const int64_t now = 1798761600;
    char *text = must_copy(input);
    int64_t moment;
    problem_t problem = {""};
    if (when_parse(text, now, &moment, &problem))
        CHECK(moment >= 0 && moment <= now);
    else
        CHECK(*problem.text);
    int64_t end;
    if (when_parse_end(text, &end) && end > 0 && when_parse(text, now, &moment, &problem))
        CHECK(moment <= end);
    free(text);
}
