#include "client/cli/near.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/macros.h"

enum { LONGEST = 255 };

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The fewest insertions, deletions, replacements and swaps of neighbours that turn one into the
 * other, ignoring case. Only the last three rows of the usual table are kept. */
static size_t edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    size_t rows[3][LONGEST + 1];
    for (size_t i = 0; i <= a_size; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t k = 0; k <= b_size; k++) {
            row[k] = i + k;
            if (i && k)
                row[k] =
                    MIN(MIN(row[k - 1], above[k]) + 1, above[k - 1] + !same(a[i - 1], b[k - 1]));
            if (i > 1 && k > 1 && same(a[i - 1], b[k - 2]) && same(a[i - 2], b[k - 1]))
                row[k] = MIN(row[k], two_above[k - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

void near_offer(near_t *near, const char *prefix, const char *name)
{
    size_t typed_size = strlen(near->typed), size = strlen(name);
    if (typed_size < 2 || MAX(typed_size, size) > LONGEST)
        return;
    size_t limit = 1 + typed_size / 6;
    size_t distance = edit_distance(near->typed, typed_size, name, size);
    if (strncasecmp(name, near->typed, typed_size) == 0) /* as web1 is of web1.example.org */
        distance = MIN(distance, limit);
    if (distance <= limit && (!*near->best || distance < near->distance)) {
        snprintf(near->best, sizeof near->best, "%s%s", prefix, name);
        near->distance = distance;
    }
}

bool near_suggest(const near_t *near, problem_t *problem)
{
    if (*near->best)
        problem_set(problem, "%s. Did you mean %s?", problem->text, near->best);
    return *near->best;
}
