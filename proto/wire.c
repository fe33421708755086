#include "proto/wire.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

/* libzmq can return EINTR even when told not to wait, and the library's host may have handlers. */
static bool receive_frame(void *socket, zmq_msg_t *frame)
{
    while (zmq_msg_recv(frame, socket, ZMQ_DONTWAIT) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

bool wire_send_frame(void *socket, bytes_t frame, bool more)
{
    while (zmq_send(socket, frame.data, frame.size, ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0)) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

static bytes_t bytes_in(zmq_msg_t *frame)
{
    return (bytes_t){zmq_msg_data(frame), zmq_msg_size(frame)};
}

bool wire_receive(void *socket, incoming_t *incoming)
{
    zmq_msg_init(&incoming->header);
    zmq_msg_init(&incoming->payload);
    if (!receive_frame(socket, &incoming->header))
        return false;
    incoming->well_formed = message_decode(&incoming->message, bytes_in(&incoming->header));
    if (zmq_msg_more(&incoming->header) && receive_frame(socket, &incoming->payload)) {
        while (zmq_msg_more(&incoming->payload) && receive_frame(socket, &incoming->payload))
            incoming->well_formed = false;
        incoming->message.payload = bytes_in(&incoming->payload);
    }
    return true;
}

void incoming_close(incoming_t *incoming)
{
    zmq_msg_close(&incoming->header);
    zmq_msg_close(&incoming->payload);
}

bool wire_send(void *socket, const message_t *message)
{
    char buffer[HEADER_MAX];
    bool more = message->payload.size > 0;
    return wire_send_frame(socket, message_encode(message, buffer), more) &&
           (!more || wire_send_frame(socket, message->payload, false));
}

bool wire_set(void *socket, int option, int value)
{
    return zmq_setsockopt(socket, option, &value, sizeof value) == 0;
}

void *wire_monitor(void *context, void *socket, int events, uint64_t serial)
{
    char endpoint[64];
    snprintf(endpoint, sizeof endpoint, "inproc://monitor-%p-%" PRIu64, socket, serial);
    void *monitor = zmq_socket(context, ZMQ_PAIR);
    /* With a limit on its queue, an unread monitor would block libzmq's thread. */
    if (monitor && wire_set(monitor, ZMQ_RCVHWM, 0) && wire_set(monitor, ZMQ_LINGER, 0) &&
        zmq_socket_monitor(socket, endpoint, events) == 0 && zmq_connect(monitor, endpoint) == 0)
        return monitor;
    if (monitor)
        zmq_close(monitor);
    return NULL;
}

int wire_event(void *monitor, int *value)
{
    uint16_t event = 0;
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    if (receive_frame(monitor, &frame)) {
        memcpy(&event, zmq_msg_data(&frame), sizeof event);
        memcpy(value, (char *)zmq_msg_data(&frame) + sizeof event, sizeof *value);
        receive_frame(monitor, &frame); /* the endpoint */
    }
    zmq_msg_close(&frame);
    return event;
}

void wire_close(void **socket, void **monitor)
{
    if (*socket) {
        zmq_socket_monitor(*socket, NULL, 0);
        zmq_close(*socket);
    }
    if (*monitor)
        zmq_close(*monitor);
    *socket = *monitor = NULL;
}
