/* burpmq exporter: metrics over HTTP. One thread surveys the servers' health. Another asks for the
 * pools' metrics, which must keep coming while burp is stuck. A scrape reads their last results. */
#include <errno.h>
#include <microhttpd.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "base/runtime/tcp_sockets.h"
#include "client/cli/command.h"
#include "client/cli/exporter/progress.h"
#include "client/cli/exporter/prometheus.h"
#include "client/cli/setup.h"
#include "proto/message.h"

#define DEFAULT_LISTEN "127.0.0.1:9645"
#define DEFAULT_PAUSE SECONDS(15)

enum { IDLE_SECONDS = 30 };

typedef struct {
    health_request_t request;
    nanos_t pause, timeout;
    burpmq_t *survey_mq, *stats_mq;
    pthread_mutex_t lock; /* over the metrics; never held while waiting */
    prometheus_t *metrics;
} exporter_t;

static void sleep_for(nanos_t pause)
{
    struct timespec length = to_timespec(pause);
    nanosleep(&length, NULL);
}

/* Logs why servers are down, since burp_up can't say. The same reason is not logged twice. */
static void note_trouble(const health_t *health, problem_t *noted)
{
    problem_t trouble = {""};
    if (health->failure.status != BURPMQ_OK)
        trouble = health->failure.problem;
    for (size_t i = 0; i < health->count; i++)
        if (health->servers[i].failure.status != BURPMQ_OK)
            problem_set(&trouble, "%s%s%s: %s", trouble.text, *trouble.text ? "; " : "",
                        health->servers[i].name, health->servers[i].failure.problem.text);
    if (strcmp(trouble.text, noted->text) != 0)
        output_note("%s", *trouble.text ? trouble.text : "every server answers");
    *noted = trouble;
}

static void *poll_health(void *argument)
{
    exporter_t *exporter = argument;
    bool filters_are_checked = false;
    for (problem_t noted = {""};; sleep_for(exporter->pause)) {
        health_t health;
        bool named_any = health_survey(&health, &exporter->request, exporter->survey_mq);
        (void)named_any; /* a failed survey replaces the last one too */
        note_trouble(&health, &noted);
        filters_are_checked =
            filters_are_checked || health_check_filters(&health, &exporter->request);
        answer_t *lists = progress_ask(&health, exporter->survey_mq);
        pthread_mutex_lock(&exporter->lock);
        prometheus_take_health(exporter->metrics, &health, lists, clock_now(), time(NULL));
        pthread_mutex_unlock(&exporter->lock);
        free(lists);
    }
    return NULL;
}

static void *poll_status(void *argument)
{
    exporter_t *exporter = argument;
    for (answer_t stats = {0};; sleep_for(exporter->pause)) {
        answer_take(&stats, burpmq_servers(exporter->stats_mq));
        pthread_mutex_lock(&exporter->lock);
        prometheus_take_stats(exporter->metrics, &stats, clock_now());
        pthread_mutex_unlock(&exporter->lock);
    }
    return NULL;
}

static unsigned write_page(exporter_t *exporter, FILE *out, const char *method, const char *path)
{
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0) {
        fputs("Use GET.\n", out);
        return MHD_HTTP_METHOD_NOT_ALLOWED;
    }
    if (strcmp(path, "/metrics") != 0) {
        fputs("burpmq's metrics are at /metrics.\n", out);
        return MHD_HTTP_NOT_FOUND;
    }
    pthread_mutex_lock(&exporter->lock);
    prometheus_write(exporter->metrics, out, clock_now());
    pthread_mutex_unlock(&exporter->lock);
    return MHD_HTTP_OK;
}

/* NOLINTBEGIN(readability-non-const-parameter): libmicrohttpd sets the signature */
static enum MHD_Result on_request(void *exporter, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **context)
/* NOLINTEND(readability-non-const-parameter) */
{
    char *page = NULL;
    size_t size = 0;
    FILE *out = must(open_memstream(&page, &size));
    unsigned status = write_page(exporter, out, method, path);
    bool whole = !ferror(out);
    if (fclose(out) != 0 || !whole) {
        free(page);
        return MHD_NO;
    }
    struct MHD_Response *response =
        must(MHD_create_response_from_buffer(size, page, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
                            "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static bool listen_on(tcp_sockets_t *listeners, const char *where, problem_t *problem)
{
    address_t address;
    char *endpoint = must_format("tcp://%s", where);
    bool valid = value_address(bytes_of(endpoint), &address, problem);
    free(endpoint);
    if (!valid)
        return FAIL(problem, "--listen must read HOST:PORT or [IPV6]:PORT, not \"%s\"", where);
    int error = tcp_sockets_listen(listeners, address.host, address.port);
    if (error == EADDRNOTAVAIL)
        return FAIL(problem, "--listen must name an address of this host, not %s", address.host);
    return !error || FAIL(problem, "cannot listen on %s: %s. Choose another with --listen", where,
                          strerror(error));
}

static bool configure(exporter_t *exporter, const options_t *options, problem_t *problem)
{
    exporter->pause = DEFAULT_PAUSE;
    exporter->timeout = DEFAULT_TIMEOUT;
    if (!options_read_duration(options, OPTION_MAX_AGE, &exporter->pause, problem) ||
        exporter->pause < MILLISECONDS(100))
        return FAIL(problem, "--max-age is the pause between surveys, and must be at least 0.1s");
    return setup_timeout(options, &exporter->timeout, problem) &&
           health_request_read(&exporter->request, options, problem);
}

static void spawn(void *(*work)(void *), exporter_t *exporter, burpmq_t *mq)
{
    burpmq_set_priority(mq, BURPMQ_BACKGROUND);
    burpmq_set_max_age(mq, MIN(to_seconds(exporter->pause), 2));
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, exporter) != 0)
        out_of_memory();
}

/* Returns only if it cannot start. */
static void serve(exporter_t *exporter, const char *where, problem_t *problem)
{
    sigset_t stops; /* blocked before the threads start, so that they inherit the mask */
    sigemptyset(&stops);
    sigaddset(&stops, SIGTERM);
    sigaddset(&stops, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    signal(SIGPIPE, SIG_IGN);

    tcp_sockets_t listeners;
    if (!listen_on(&listeners, where, problem))
        return;
    /* One timeout spent on a frozen server must not make the others look overdue. */
    exporter->metrics = prometheus_new(exporter->pause + 2 * exporter->timeout,
                                       *exporter->request.server ? exporter->request.server : NULL);
    for (size_t i = 0; i < listeners.count; i++) {
        if (!MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, on_request, exporter,
                              MHD_OPTION_LISTEN_SOCKET, listeners.fds[i],
                              MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
                              MHD_OPTION_END)) {
            problem_set(problem, "cannot serve HTTP on %s: %m", where);
            return;
        }
    }
    output_note("serving http://%s/metrics", where);
    spawn(poll_health, exporter, exporter->survey_mq);
    spawn(poll_status, exporter, exporter->stats_mq);

    /* A survey can't be interrupted, and nothing needs saving, so the threads are not joined. */
    sigwait(&stops, &(int){0});
    _exit(CODE_DONE);
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    exporter_t exporter = {.survey_mq = mq, .lock = PTHREAD_MUTEX_INITIALIZER};
    problem_t problem;
    if (!(exporter.stats_mq = setup_handle(options, &problem)))
        return CODE_BAD_USAGE;
    const char *where = options->value[OPTION_LISTEN];
    if (configure(&exporter, options, &problem))
        serve(&exporter, where ? where : DEFAULT_LISTEN, &problem);
    output_note("%s", problem.text);
    health_request_clear(&exporter.request);
    burpmq_close(&exporter.stats_mq);
    return CODE_BAD_USAGE;
}

const command_t command_exporter = {
    .name = "exporter",
    .arguments = "",
    .summary = "serve metrics for Prometheus",
    .details =
        "Serves each client's health and each pool's figures at /metrics, on\n" DEFAULT_LISTEN
        " or --listen, until it is stopped. A scrape gets the last survey.\n"
        "--max-age is the pause between surveys, and here its default is 15.",
    .examples = "exporter --listen 127.0.0.1:9645 --exclude 'test*'",
    .options = (OPTIONS_TO_ASK & ~WITH(JSON)) | OPTIONS_FOR_HEALTH | WITH(LISTEN),
    .run = run,
};
