/* The connections that have said hello: clients and workers.
 *
 * A peer whose connection fails is only marked as lost, since that can be found out in the middle
 * of anything. The broker removes it once the stack has unwound. */
#pragma once

#include "base/runtime/json.h"
#include "broker/door.h"
#include "broker/ledger.h"
#include "conf/keyring.h"
#include "conf/settings.h"
#include "proto/pulse.h"

typedef struct peers peers_t;
typedef struct peer peer_t;
typedef struct server server_t;
typedef TAILQ_HEAD(, peer) peer_list_t;
typedef TAILQ_HEAD(, flight) flight_list_t;

struct peer {
    peers_t *peers;
    uint64_t id; /* never reused; workers know a client by it */
    bytes_t route;
    curve_hex_t key;
    int fd;
    grant_t grant; /* a copy, with its own `servers` */
    unsent_t *unsent;
    bool lost;
    TAILQ_ENTRY(peer) in_peers;

    flight_list_t flights; /* the requests that a client has made, or that a worker holds */
    size_t flight_count;

    ledger_t ledger;      /* a client's */
    size_t inquiry_count; /* its requests for status */

    struct {
        server_t *server; /* NULL for a client */
        TAILQ_ENTRY(peer) in_server;
        uint64_t instance; /* the same on every broker, and lower for an older worker */
        uint64_t ready;    /* children */
        bool leaving;
        pulse_t pulse;
        nanos_t heard_at;
        uint64_t round; /* the last request for a report that it has answered */
        char *problem;  /* or NULL */
        json_t *figures;
    } worker;
};

peers_t *peers_new(const settings_t *settings, door_t *door);
void peers_destroy(peers_t **peers);

peer_t *peers_add(peers_t *peers, const sender_t *sender, const grant_t *grant);
void peers_remove(peers_t *peers, peer_t **peer_p);

peer_t *peers_by_route(const peers_t *peers, bytes_t route);
peer_t *peers_by_id(const peers_t *peers, uint64_t id);
peer_list_t *peers_all(peers_t *peers);
size_t peers_count(const peers_t *peers);

/* One that is marked as lost, or NULL. */
peer_t *peers_first_lost(const peers_t *peers);

/* Dismisses a peer for which too much is waiting to be sent. */
void peer_send(peer_t *peer, const message_t *message);
void peer_refuse(peer_t *peer, uint64_t id, status_t status, const char *text);
void peer_lose(peer_t *peer);

/* Tells the peer why, and loses it. */
void peer_dismiss(peer_t *peer, status_t status, const char *text);
