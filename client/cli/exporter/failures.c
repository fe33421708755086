#include "client/cli/exporter/failures.h"

#include "base/runtime/alloc.h"
#include "client/cli/exporter/counter.h"

typedef struct failure_count {
    char *name;
    counter_t counter;
} failure_count_t;

static int by_name(const void *a, const void *b)
{
    return strcmp(((const failure_count_t *)a)->name, ((const failure_count_t *)b)->name);
}

static failure_count_t count_client(const failures_t *earlier, const verdict_t *client)
{
    failure_count_t count = {.name = must_copy(bytes_of(client->name))};
    const failure_count_t *before =
        earlier->count ? bsearch(&count, earlier->clients, earlier->count, sizeof count, by_name)
                       : NULL;
    if (before)
        count.counter = before->counter;
    counter_follow(&count.counter, client->counted_by, client->failures);
    return count;
}

void failures_update(failures_t *failures, health_server_t *survey)
{
    failures_t earlier = *failures;
    failures->count = survey->count;
    failures->clients = must(calloc(survey->count + 1, sizeof *failures->clients));
    for (size_t i = 0; i < survey->count; i++) {
        verdict_t *client = &survey->clients[i];
        failures->clients[i] = count_client(&earlier, client);
        if (client->failures >= 0)
            client->failures = failures->clients[i].counter.total;
    }
    qsort(failures->clients, failures->count, sizeof *failures->clients, by_name);

    for (size_t i = 0; i < earlier.count; i++)
        free(earlier.clients[i].name);
    free(earlier.clients);
}
