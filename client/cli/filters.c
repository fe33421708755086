#include "client/cli/filters.h"

#include <fnmatch.h>

#include "base/runtime/alloc.h"
#include "client/cli/output.h"

filters_t filters_read(const options_t *options)
{
    static const option_t kinds[] = {OPTION_ONLY, OPTION_CLIENT, OPTION_LABEL, OPTION_EXCLUDE};
    filters_t filters = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        for (bytes_t rest = bytes_of(options->value[kinds[i]]); rest.size;) {
            filters.items = must_grow(filters.items, filters.count, sizeof *filters.items);
            filters.items[filters.count++] =
                (filter_t){kinds[i], must_copy(options_take_value(kinds[i], &rest))};
        }
    }
    return filters;
}

void filters_clear(filters_t *filters)
{
    for (size_t i = 0; i < filters->count; i++)
        free(filters->items[i].text);
    free(filters->items);
    *filters = (filters_t){0};
}

static bool has_label(const json_t *labels, const char *wanted)
{
    JSON_FOREACH(label, labels)
        if (bytes_are(label->value, wanted))
            return true;
    return false;
}

static bool has_name(const char *server, const char *client, const char *pattern)
{
    char *path = strchr(pattern, '/') ? must_format("%s/%s", server, client) : NULL;
    bool matches = fnmatch(pattern, path ? path : client, 0) == 0;
    free(path);
    return matches;
}

bool filters_select(const filters_t *filters, const char *server, const char *client,
                    const json_t *labels)
{
    option_set_t given = 0, matched = 0;
    for (size_t i = 0; i < filters->count; i++) {
        filter_t *filter = &filters->items[i];
        bool matches = filter->option == OPTION_LABEL ? has_label(labels, filter->text)
                                                      : has_name(server, client, filter->text);
        filter->has_matched |= matches;
        given |= (option_set_t)1 << filter->option;
        matched |= (option_set_t)matches << filter->option;
    }
    return matched == (given & ~WITH(EXCLUDE));
}

void filters_warn_of_unmatched(const filters_t *filters)
{
    for (size_t i = 0; i < filters->count; i++)
        if (!filters->items[i].has_matched && output_flush())
            output_note("--%s \"%s\" matches no client", options_name(filters->items[i].option),
                        filters->items[i].text);
}
