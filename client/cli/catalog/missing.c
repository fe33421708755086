#include "client/cli/catalog/missing.h"

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"
#include "client/cli/catalog/row.h"

enum { EXAMPLES_MAX = 3 };

/* NULL if it would be one too many. */
static missing_group_t *group_of(missing_t *missing, const char *server, const char *reason)
{
    missing_group_t *group = missing->groups;
    for (; group < missing->groups + missing->count; group++)
        if (strcmp(group->server, server) == 0 && strcmp(group->reason, reason) == 0)
            return group;
    if (missing->count == MISSING_GROUPS_MAX)
        return NULL;
    missing->count++;
    group->server = must_copy(bytes_of(server));
    group->reason = must_copy(bytes_of(reason));
    return group;
}

static void add_example(missing_group_t *group, const json_t *row)
{
    char *earlier = group->examples, *backups = catalog_row_backups(row);
    group->examples =
        must_format("%s%s%s%s of %s%s%s", earlier ? earlier : "", earlier ? "; " : "",
                    json_first(json_get(row, "backups")) ? "" : "all ", backups, group->server,
                    *group->server ? "/" : "", json_text(row, "missing"));
    free(backups);
    free(earlier);
}

void missing_add(missing_t *missing, const char *server, const json_t *row)
{
    missing_group_t *group = group_of(missing, server, json_text(row, "reason"));
    if (!group)
        missing->others++;
    else if (group->clients++ < EXAMPLES_MAX)
        add_example(group, row);
}

static void write_group(const missing_group_t *group, FILE *out)
{
    char *examples = text_printable(bytes_of(group->examples));
    char *reason = text_printable(bytes_of(group->reason));
    int64_t more = group->clients - EXAMPLES_MAX;
    fprintf(out, "burpmq: missing: %s", examples);
    if (more > 0)
        fprintf(out, "; and backups of %s more client%s", human_count(more).text,
                more == 1 ? "" : "s");
    fprintf(out, ": %s\n", reason);
    free(reason);
    free(examples);
}

void missing_write(const missing_t *missing, FILE *out)
{
    for (size_t i = 0; i < missing->count; i++)
        write_group(&missing->groups[i], out);
    if (missing->others)
        fprintf(out,
                "burpmq: missing: backups in %s more case%s. Ask about fewer clients to see why\n",
                human_count(missing->others).text, missing->others == 1 ? "" : "s");
}

void missing_clear(missing_t *missing)
{
    for (size_t i = 0; i < missing->count; i++) {
        free(missing->groups[i].server);
        free(missing->groups[i].reason);
        free(missing->groups[i].examples);
    }
    *missing = (missing_t){0};
}
