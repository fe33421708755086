#include "broker/unsent.h"

#include <stdatomic.h>

#include "base/runtime/alloc.h"

enum { MESSAGE_OVERHEAD = 256 }; /* libzmq's own memory for a message, roughly */

struct unsent {
    atomic_size_t count; /* the bytes, plus 1 until unsent_release */
};

typedef struct {
    unsent_t *unsent;
    size_t charge;
    char header[];
} charged_t;

unsent_t *unsent_new(void)
{
    unsent_t *unsent = NEW(unsent_t);
    atomic_init(&unsent->count, 1);
    return unsent;
}

static void discharge(unsent_t *unsent, size_t count)
{
    if (unsent && atomic_fetch_sub(&unsent->count, count) == count)
        free(unsent);
}

void unsent_release(unsent_t **unsent)
{
    discharge(*unsent, 1);
    *unsent = NULL;
}

size_t unsent_bytes(const unsent_t *unsent)
{
    return atomic_load(&unsent->count) - 1;
}

static void on_taken(void *header, void *arg)
{
    charged_t *charged = arg;
    discharge(charged->unsent, charged->charge);
    free(charged);
}

void unsent_charge(unsent_t *unsent, zmq_msg_t *frame, bytes_t header, size_t payload_size)
{
    charged_t *charged = must(malloc(sizeof *charged + header.size));
    *charged = (charged_t){unsent, header.size + payload_size + MESSAGE_OVERHEAD};
    memcpy(charged->header, header.data, header.size);
    if (unsent)
        atomic_fetch_add(&unsent->count, charged->charge);
    zmq_msg_init_data(frame, charged->header, header.size, on_taken, charged);
}
