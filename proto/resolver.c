#include "proto/resolver.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct resolver {
    atomic_int owners; /* the caller and the thread, which alone touches the rest until it leaves */
    char endpoint[ENDPOINT_SIZE];
    bool found;
    problem_t problem;
};

bool resolver_is_needed(const char *endpoint)
{
    address_t address;
    return value_address(bytes_of(endpoint), &address, &(problem_t){0}) && !strchr(endpoint, '[') &&
           inet_pton(AF_INET, address.host, &(struct in_addr){0}) != 1;
}

/* Connecting a UDP socket sends nothing. */
static bool has_route(const struct addrinfo *address)
{
    int fd = socket(address->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    bool routed = connect(fd, address->ai_addr, address->ai_addrlen) == 0;
    close(fd);
    return routed;
}

/* IPv4 goes first, because a broker that listens on `*` has no IPv6. */
static const struct addrinfo *choose(const struct addrinfo *addresses)
{
    for (const struct addrinfo *each = addresses; each; each = each->ai_next)
        if (each->ai_family == AF_INET && has_route(each))
            return each;
    return addresses;
}

bool resolver_rewrite(char endpoint[static ENDPOINT_SIZE], problem_t *problem)
{
    address_t address;
    if (!value_address(bytes_of(endpoint), &address, problem))
        return false;
    struct addrinfo *addresses;
    char host[INET6_ADDRSTRLEN + 16]; /* with the name of an interface */
    int error =
        getaddrinfo(address.host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (!error) {
        const struct addrinfo *chosen = choose(addresses);
        error = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, host, sizeof host, NULL, 0,
                            NI_NUMERICHOST);
        freeaddrinfo(addresses);
    }
    if (error)
        return FAIL(problem, "the host's name cannot be looked up: %s", gai_strerror(error));
    snprintf(endpoint, ENDPOINT_SIZE, strchr(host, ':') ? "tcp://[%s]:%d" : "tcp://%s:%d", host,
             (int)address.port);
    return true;
}

void resolver_destroy(resolver_t **resolver)
{
    if (*resolver && atomic_fetch_sub(&(*resolver)->owners, 1) == 1)
        free(*resolver);
    *resolver = NULL;
}

static void *look_up(void *arg)
{
    resolver_t *resolver = arg;
    resolver->found = resolver_rewrite(resolver->endpoint, &resolver->problem);
    resolver_destroy(&resolver);
    return NULL;
}

resolver_t *resolver_new(const char *endpoint)
{
    resolver_t *resolver = calloc(1, sizeof *resolver);
    if (!resolver)
        return NULL;
    atomic_init(&resolver->owners, 2);
    snprintf(resolver->endpoint, sizeof resolver->endpoint, "%s", endpoint);

    /* The thread inherits this mask, so it never takes a signal that is meant for the program. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, look_up, resolver);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        free(resolver);
        return NULL;
    }
    pthread_detach(thread);
    return resolver;
}

bool resolver_is_done(const resolver_t *resolver)
{
    return atomic_load(&resolver->owners) == 1;
}

const char *resolver_result(const resolver_t *resolver, problem_t *problem)
{
    *problem = resolver->problem;
    return resolver->found ? resolver->endpoint : NULL;
}
