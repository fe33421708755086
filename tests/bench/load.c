/* Puts load on a broker through libburpmq, and prints what it measured as JSON.
 *
 *     load CREDENTIALS CONNECTIONS DEPTH COUNT SECONDS MAX_AGE < QUERIES
 *
 * Each connection keeps DEPTH requests in flight, going round the queries, one a line, until COUNT
 * have been made or SECONDS have passed. The clock starts once all are connected. */
#include <burpmq.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/runtime/alloc.h"

typedef struct {
    char **queries;
    size_t query_count;
    size_t count;
    nanos_t stops_at;
    nanos_t *times; /* of each request: when it was made, and then how long it took */
    size_t made, ended, failed, bytes;
} run_t;

static void submit(run_t *run, burpmq_t *mq)
{
    nanos_t now = clock_now();
    if (run->made == run->count || now >= run->stops_at)
        return;
    run->times[run->made] = now;
    burpmq_submit_query(mq, run->queries[run->made % run->query_count], &run->times[run->made]);
    run->made++;
}

static void collect(run_t *run, burpmq_t *mq, int wait_ms)
{
    for (burpmq_reply_t *reply; (reply = burpmq_receive(mq, wait_ms));
         burpmq_reply_destroy(&reply)) {
        nanos_t *time = burpmq_reply_tag(reply);
        *time = clock_now() - *time;
        run->ended++;
        run->bytes += burpmq_reply_size(reply);
        if (burpmq_reply_status(reply) != BURPMQ_OK && run->failed++ == 0)
            fprintf(stderr, "load: %s\n", burpmq_reply_message(reply));
        submit(run, mq);
    }
}

static void read_queries(run_t *run)
{
    for (char *line = NULL; getline(&line, &(size_t){0}, stdin) > 0; line = NULL) {
        run->queries = must_grow(run->queries, run->query_count, sizeof line);
        run->queries[run->query_count++] = line;
    }
}

static burpmq_t *connect_with(const char *credentials, double max_age)
{
    char error[BURPMQ_ERROR_SIZE];
    burpmq_t *mq = burpmq_open(credentials, error);
    burpmq_reply_t *reply = mq ? burpmq_versions(mq) : NULL;
    if (burpmq_reply_status(reply) != BURPMQ_OK) {
        fprintf(stderr, "load: %s\n", mq ? burpmq_reply_message(reply) : error);
        exit(EXIT_FAILURE);
    }
    burpmq_reply_destroy(&reply);
    burpmq_set_max_age(mq, max_age);
    return mq;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const nanos_t *)a > *(const nanos_t *)b) -
           (*(const nanos_t *)a < *(const nanos_t *)b);
}

static void report(run_t *run, nanos_t taken)
{
    qsort(run->times, run->ended, sizeof *run->times, compare_times);
    printf("{\"count\":%zu,\"failed\":%zu,\"bytes\":%zu,\"seconds\":%f,\"median\":%f,\"p99\":%f,"
           "\"slowest\":%f}\n",
           run->ended, run->failed, run->bytes, to_seconds(taken),
           to_seconds(run->times[run->ended / 2]), to_seconds(run->times[run->ended * 99 / 100]),
           to_seconds(run->times[run->ended - 1]));
}

int main(int argc, char **argv)
{
    static run_t run;
    static burpmq_t *handles[4096];
    if (argc != 7)
        return 2;
    size_t connections = strtoul(argv[2], NULL, 10), depth = strtoul(argv[3], NULL, 10);
    run.count = strtoul(argv[4], NULL, 10);
    read_queries(&run);
    if (!run.query_count || !run.count || !connections || connections > COUNT_OF(handles))
        return 2;
    run.times = must(calloc(run.count, sizeof *run.times));

    int epoll = epoll_create1(0);
    for (size_t i = 0; i < connections; i++) {
        handles[i] = connect_with(argv[1], strtod(argv[6], NULL));
        if (connections > 1)
            epoll_ctl(epoll, EPOLL_CTL_ADD, burpmq_fd(handles[i]),
                      &(struct epoll_event){EPOLLIN, {.ptr = handles[i]}});
    }

    nanos_t start = clock_now();
    run.stops_at = start + (nanos_t)(strtod(argv[5], NULL) * 1e9);
    for (size_t i = 0; i < connections * depth; i++)
        submit(&run, handles[i % connections]);
    if (connections == 1)
        collect(&run, handles[0], -1);
    for (struct epoll_event event; run.ended < run.made;)
        if (epoll_wait(epoll, &event, 1, -1) == 1)
            collect(&run, event.data.ptr, 0);
    report(&run, clock_now() - start);
    return 0;
}
