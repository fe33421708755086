#include "broker/bindings.h"

#include <errno.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "proto/resolver.h"
#include "proto/wire.h"

#define RETRY_PERIOD MILLISECONDS(500)

typedef struct {
    char endpoint[ENDPOINT_SIZE];
    resolver_t *resolver; /* while its name is being looked up again */
    int logged_error;
    bool is_bound;
} binding_t;

struct bindings {
    void *socket;
    binding_t *at;
    size_t count;
    nanos_t retries_at;
    char first[ENDPOINT_SIZE];
};

/* Returns 0 or errno. libzmq takes addresses and the names of interfaces, but not those of hosts.
 */
static int bind_to(bindings_t *bindings, const char *address)
{
    if (!wire_set(bindings->socket, ZMQ_IPV6, strchr(address, '[') != NULL) ||
        zmq_bind(bindings->socket, address) != 0)
        return errno;
    if (!*bindings->first)
        zmq_getsockopt(bindings->socket, ZMQ_LAST_ENDPOINT, bindings->first,
                       &(size_t){sizeof bindings->first});
    return 0;
}

/* A host that lacks IPv6's loopback or wildcard has no IPv6 at all. */
static bool may_come_up(const char *endpoint, int error)
{
    return (error == EADDRNOTAVAIL || error == ENODEV) && !strstr(endpoint, "[::1]") &&
           !strstr(endpoint, "[::]");
}

static problem_t explain(const char *endpoint, int error)
{
    const char *advice =
        error == EADDRINUSE ? "Is another broker running? Stop it, or change listen"
        : may_come_up(endpoint, error)
            ? "Waiting for this host to get that address. If it never will, change "
              "listen"
        : strchr(endpoint, '[') ? "Does this host have IPv6, and that address? Change listen"
                                : "Set listen to an address of this host";
    problem_t problem;
    problem_set(&problem, "cannot listen on %s: %s. %s", endpoint, zmq_strerror(error), advice);
    return problem;
}

static bool add(bindings_t *bindings, bytes_t endpoint, problem_t *problem)
{
    bindings->at = must_grow(bindings->at, bindings->count, sizeof(binding_t));
    binding_t *binding = &bindings->at[bindings->count++];
    *binding = (binding_t){0};
    snprintf(binding->endpoint, sizeof binding->endpoint, "%.*s", BYTES_ARGS(endpoint));

    char address[ENDPOINT_SIZE];
    memcpy(address, binding->endpoint, sizeof address);
    if (resolver_is_needed(address))
        resolver_rewrite(address, &(problem_t){0}); /* if it fails, this may be an interface */
    int error = bind_to(bindings, address);
    binding->is_bound = !error;
    if (!error || may_come_up(binding->endpoint, error))
        return true;
    *problem = explain(binding->endpoint, error);
    return false;
}

bindings_t *bindings_new(void *socket, const char *endpoints, problem_t *problem)
{
    bindings_t *bindings = NEW(bindings_t);
    bindings->socket = socket;
    for (bytes_t rest = bytes_of(endpoints); bindings && rest.size;)
        if (!add(bindings, bytes_take_item(&rest), problem))
            bindings_destroy(&bindings);
    return bindings;
}

void bindings_destroy(bindings_t **bindings)
{
    if (!*bindings)
        return;
    for (size_t i = 0; i < (*bindings)->count; i++)
        resolver_destroy(&(*bindings)->at[i].resolver);
    free((*bindings)->at);
    free(*bindings);
    *bindings = NULL;
}

static void retry(bindings_t *bindings, binding_t *binding)
{
    const char *address = NULL;
    if (resolver_is_needed(binding->endpoint)) {
        if (!binding->resolver)
            binding->resolver = resolver_new(binding->endpoint);
        if (!binding->resolver || !resolver_is_done(binding->resolver))
            return;
        address = resolver_result(binding->resolver, &(problem_t){0});
    }
    int error = bind_to(bindings, address ? address : binding->endpoint);
    resolver_destroy(&binding->resolver);
    binding->is_bound = !error;
    if (!error)
        log_info("%s has come up, and the broker listens there", binding->endpoint);
    else if (error != binding->logged_error)
        log_warning("%s", explain(binding->endpoint, error).text);
    binding->logged_error = error;
}

void bindings_tick(bindings_t *bindings, nanos_t now)
{
    if (now < bindings->retries_at)
        return;
    bindings->retries_at = now + RETRY_PERIOD;
    for (size_t i = 0; i < bindings->count; i++)
        if (!bindings->at[i].is_bound)
            retry(bindings, &bindings->at[i]);
}

const char *bindings_own_endpoint(bindings_t *bindings)
{
    if (!*bindings->first && bind_to(bindings, "tcp://127.0.0.1:*") != 0)
        return bindings->at[0].endpoint;
    return bindings->first;
}
