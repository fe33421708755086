#include "client/cli/catalog/changes.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "base/runtime/text.h"
#include "client/cli/catalog/row.h"
#include "client/cli/listing.h"
#include "client/cli/output.h"

#define COLUMNS "%-10s  %8s  %9s  "

static const struct {
    const char *name, *in_totals;
} kinds[CHANGE_KINDS] = {
    {"added", "added"},
    {"removed", "removed"},
    {"modified", "modified"},
    {"attributes", "with other attributes"},
};

/* `side` is a row's `before` or `after`. -1 unless that is a regular file. */
static int64_t size_of(const json_t *side)
{
    return S_ISREG(json_integer(side, "mode")) ? MAX(json_integer(side, "size"), 0) : -1;
}

static bool differ(const json_t *before, const json_t *after, const char *key)
{
    return json_integer(before, key) != json_integer(after, key);
}

static void print_attributes(FILE *out, const json_t *before, const json_t *after)
{
    if (differ(before, after, "mode"))
        fprintf(out, "  (%s to %s)", listing_mode(json_integer(before, "mode")).text,
                listing_mode(json_integer(after, "mode")).text);
    if (differ(before, after, "uid") || differ(before, after, "gid"))
        fprintf(out, "  (owner %" PRId64 ":%" PRId64 " to %" PRId64 ":%" PRId64 ")",
                json_integer(before, "uid"), json_integer(before, "gid"),
                json_integer(after, "uid"), json_integer(after, "gid"));
}

static void count(changes_t *changes, const char *change, int64_t growth)
{
    changes->rows++;
    changes->growth = catalog_sum(changes->growth, growth);
    for (size_t i = 0; i < CHANGE_KINDS; i++)
        changes->counts[i] += strcmp(change, kinds[i].name) == 0;
}

void changes_print(void *arg, const json_t *row)
{
    changes_t *changes = arg;
    FILE *out = changes->out;
    const json_t *before = json_get(row, "before"), *after = json_get(row, "after");
    const char *path = json_text(row, "path");
    int64_t growth = MAX(size_of(after), 0) - MAX(size_of(before), 0);
    if (!changes->rows)
        fprintf(out, COLUMNS "PATH\n", "CHANGE", "SIZE", "GROWTH");
    count(changes, json_text(row, "change"), growth);

    char *change = text_printable(bytes_of(json_text(row, "change")));
    fprintf(out, COLUMNS, change, human_size(size_of(json_first(after) ? after : before)).text,
            growth ? catalog_growth(growth).text : "");
    free(change);
    output_name_to(out, path);
    if (strcmp(json_text(row, "type"), "directory") == 0 && *file_base_name(path))
        fputc('/', out);
    if (json_first(before) && json_first(after))
        print_attributes(out, before, after);
    fputc('\n', out);
}

void changes_print_totals(const changes_t *changes)
{
    FILE *out = changes->out;
    if (!changes->rows) {
        fputs("No differences.\n", out);
        return;
    }
    for (size_t i = 0; i < CHANGE_KINDS; i++)
        fprintf(out, "%s%s %s", i ? ", " : "\n", human_count(changes->counts[i]).text,
                kinds[i].in_totals);
    fprintf(out, ". Growth: %s\n", catalog_growth(changes->growth).text);
}
