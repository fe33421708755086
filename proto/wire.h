/* Messages on a ZeroMQ socket. Nothing here waits. */
#pragma once

#include <zmq.h>

#include "proto/message.h"

/* libzmq drops the connection of a peer that sends a larger frame. */
enum { FRAME_MAX = CHUNK_SIZE + 1024 };

/* A message that has arrived, with the frames that it points into. It can't be moved. */
typedef struct {
    zmq_msg_t header;
    zmq_msg_t payload;
    bool well_formed;
    message_t message;
} incoming_t;

/* False if nothing waits. Otherwise release the incoming with incoming_close. */
MUST_CHECK bool wire_receive(void *socket, incoming_t *incoming);
void incoming_close(incoming_t *incoming);

/* Sends a header and its payload, if it has one. */
MUST_CHECK bool wire_send(void *socket, const message_t *message);

MUST_CHECK bool wire_send_frame(void *socket, bytes_t frame, bool more);

/* Sets an option of type int. */
bool wire_set(void *socket, int option, int value);

/* A socket that reports these events of `socket`, or NULL. */
MUST_CHECK void *wire_monitor(void *context, void *socket, int events, uint64_t serial);

/* The next event and its value, or 0. */
int wire_event(void *monitor, int *value);

/* Closes a socket and its monitor, either of which may be NULL, in the order that is safe. */
void wire_close(void **socket, void **monitor);
