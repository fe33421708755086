#include "broker/peer.h"

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "base/runtime/table.h"

struct peers {
    const settings_t *settings;
    door_t *door;
    peer_list_t all;
    zhashx_t *by_route;
    zhashx_t *by_id;
    zlistx_t *lost;
    uint64_t last_id;
};

peers_t *peers_new(const settings_t *settings, door_t *door)
{
    peers_t *peers = NEW(peers_t);
    peers->settings = settings;
    peers->door = door;
    TAILQ_INIT(&peers->all);
    peers->by_route = table_by_bytes();
    peers->by_id = table_by_number();
    peers->lost = must(zlistx_new());
    return peers;
}

void peers_destroy(peers_t **peers)
{
    if (!*peers)
        return;
    TAILQ_FOREACH_SAFE(peer, &(*peers)->all, in_peers)
        peers_remove(*peers, &peer);
    zhashx_destroy(&(*peers)->by_route);
    zhashx_destroy(&(*peers)->by_id);
    zlistx_destroy(&(*peers)->lost);
    free(*peers);
    *peers = NULL;
}

peer_t *peers_add(peers_t *peers, const sender_t *sender, const grant_t *grant)
{
    peer_t *peer = NEW(peer_t);
    peer->peers = peers;
    peer->id = ++peers->last_id;
    peer->route = (bytes_t){must_copy(sender->route), sender->route.size};
    peer->key = curve_key_hex(&grant->public_key);
    peer->fd = sender->fd;
    peer->unsent = unsent_new();
    peer->grant = *grant;
    peer->grant.servers = must_copy(bytes_of(grant->servers));
    TAILQ_INIT(&peer->flights);
    TAILQ_INSERT_TAIL(&peers->all, peer, in_peers);
    zhashx_insert(peers->by_route, &peer->route, peer);
    zhashx_insert(peers->by_id, &peer->id, peer);
    return peer;
}

void peers_remove(peers_t *peers, peer_t **peer_p)
{
    peer_t *peer = *peer_p;
    peer_lose(peer);
    zlistx_delete(peers->lost, zlistx_find(peers->lost, peer));
    TAILQ_REMOVE(&peers->all, peer, in_peers);
    zhashx_delete(peers->by_id, &peer->id);
    ledger_clear(&peer->ledger);
    unsent_release(&peer->unsent);
    json_destroy(&peer->worker.figures);
    free(peer->worker.problem);
    free(peer->grant.servers);
    free((char *)peer->route.data);
    free(peer);
    *peer_p = NULL;
}

peer_t *peers_by_route(const peers_t *peers, bytes_t route)
{
    return zhashx_lookup(peers->by_route, &route);
}

peer_t *peers_by_id(const peers_t *peers, uint64_t id)
{
    return zhashx_lookup(peers->by_id, &id);
}

peer_list_t *peers_all(peers_t *peers)
{
    return &peers->all;
}

size_t peers_count(const peers_t *peers)
{
    return zhashx_size(peers->by_route);
}

peer_t *peers_first_lost(const peers_t *peers)
{
    return zlistx_head(peers->lost);
}

void peer_send(peer_t *peer, const message_t *message)
{
    /* A worker may be handed all that is pending at once. */
    const settings_t *settings = peer->peers->settings;
    int64_t most =
        settings->broker.max_unsent + (peer->worker.server ? 2 * settings->broker.max_pending : 0);
    if (unsent_bytes(peer->unsent) > (size_t)most)
        peer_dismiss(peer, STATUS_BUSY,
                     "this connection's unread messages fill the broker's max_unsent");
    if (!peer->lost && !door_send(peer->peers->door, peer->route, message, peer->unsent))
        peer_lose(peer);
}

void peer_refuse(peer_t *peer, uint64_t id, status_t status, const char *text)
{
    message_t reply = message_failure(id, status, text);
    peer_send(peer, &reply);
}

void peer_lose(peer_t *peer)
{
    if (peer->lost)
        return;
    peer->lost = true;
    zhashx_delete(peer->peers->by_route, &peer->route); /* another connection may claim it */
    zlistx_add_end(peer->peers->lost, peer);
}

void peer_dismiss(peer_t *peer, status_t status, const char *text)
{
    if (peer->lost)
        return;
    if (status != STATUS_OK)
        log_info("dismissed a connection of the key %s: %s", peer->grant.name, text);
    door_dismiss(peer->peers->door, &(sender_t){peer->route, peer->key.text, peer->fd}, status,
                 text);
    peer_lose(peer);
}
