/* The least that a broker could do, as a yardstick: a client and an echo dial a ROUTER, all with
 * CURVE and each in its own process, and the ROUTER passes frames between them unread.
 *
 *     bare_relay ENDPOINT DEPTH COUNT REPLY_SIZE
 *
 * It prints the replies a second. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "proto/curve_key.h"
#include "proto/wire.h"

enum { REQUEST_SIZE = 100 };

static key_pair_t server_keys;
static char buffer[CHUNK_SIZE];

static void *dial(const char *endpoint, const char *name)
{
    key_pair_t keys;
    key_pair_generate(&keys);
    void *socket = zmq_socket(zmq_ctx_new(), ZMQ_DEALER);
    zmq_setsockopt(socket, ZMQ_ROUTING_ID, name, 1);
    zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, server_keys.public_key.bytes, CURVE_KEY_SIZE);
    zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, keys.public_key.bytes, CURVE_KEY_SIZE);
    zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, keys.secret_key.bytes, CURVE_KEY_SIZE);
    zmq_connect(socket, endpoint);
    return socket;
}

static _Noreturn void route(const char *endpoint)
{
    void *socket = zmq_socket(zmq_ctx_new(), ZMQ_ROUTER);
    wire_set(socket, ZMQ_CURVE_SERVER, 1);
    zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, server_keys.secret_key.bytes, CURVE_KEY_SIZE);
    zmq_bind(socket, endpoint);
    for (;;) {
        char from = 0;
        zmq_msg_t frame;
        zmq_msg_init(&frame);
        zmq_recv(socket, &from, 1, 0);
        zmq_msg_recv(&frame, socket, 0);
        zmq_send(socket, from == 'c' ? "e" : "c", 1, ZMQ_SNDMORE);
        zmq_msg_send(&frame, socket, 0);
    }
}

static _Noreturn void echo(const char *endpoint, size_t size)
{
    void *socket = dial(endpoint, "e");
    for (;;) {
        zmq_recv(socket, buffer, sizeof buffer, 0);
        zmq_send(socket, buffer, size, 0);
    }
}

static bool in_child(void)
{
    return fork() == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    long depth = strtol(argv[2], NULL, 10), count = strtol(argv[3], NULL, 10);
    key_pair_generate(&server_keys);
    if (in_child())
        route(argv[1]);
    if (in_child())
        echo(argv[1], MIN(strtoul(argv[4], NULL, 10), sizeof buffer));

    void *socket = dial(argv[1], "c");
    wire_set(socket, ZMQ_RCVTIMEO, 500);
    do /* until the echo has connected, the router drops what is sent */
        zmq_send(socket, buffer, REQUEST_SIZE, 0);
    while (zmq_recv(socket, buffer, sizeof buffer, 0) < 0);
    wire_set(socket, ZMQ_RCVTIMEO, -1);

    nanos_t start = clock_now();
    for (long i = 0; i < count + depth; i++) {
        if (i >= depth)
            zmq_recv(socket, buffer, sizeof buffer, 0);
        if (i < count)
            zmq_send(socket, buffer, REQUEST_SIZE, 0);
    }
    printf("%f\n", (double)count / to_seconds(clock_now() - start));
    return 0;
}
