#include "client/cli/ranges.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/runtime/alloc.h"

void ranges_add(ranges_t *ranges, uint32_t number)
{
    ranges->numbers = must_grow(ranges->numbers, ranges->count, sizeof *ranges->numbers);
    ranges->numbers[ranges->count++] = number;
}

static int ascending(const void *first, const void *second)
{
    uint32_t a = *(const uint32_t *)first, b = *(const uint32_t *)second;
    return (a > b) - (a < b);
}

char *ranges_finish(ranges_t *ranges)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    fputs(ranges->count == 1 ? "backup" : "backups", out);
    if (ranges->count)
        qsort(ranges->numbers, ranges->count, sizeof *ranges->numbers, ascending);
    for (size_t i = 0; i < ranges->count; i++) {
        uint32_t first = ranges->numbers[i];
        fprintf(out, "%s%" PRIu32, i ? ", " : " ", first);
        while (i + 1 < ranges->count && ranges->numbers[i + 1] == ranges->numbers[i] + 1)
            i++;
        if (ranges->numbers[i] != first)
            fprintf(out, "-%" PRIu32, ranges->numbers[i]);
    }
    fclose(out);
    free(ranges->numbers);
    *ranges = (ranges_t){0};
    return must(text);
}
