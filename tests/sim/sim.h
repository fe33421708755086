/* A seeded simulation of one worker, on a clock of its own.
 *
 *     model.c     what burp's server holds, and so what each answer must be
 *     children.c  the children, which answer slowly, stall, die or spoil their replies
 *     callers.c   the callers, which ask, cancel, stall and leave, and check all that they are sent
 *     main.c      the steps, and the promises that are checked after each
 *
 * `simulate 1 SEED` repeats one run. */
#pragma once

#include "tests/sim/fakes.h"
#include "worker/service.h"

enum { CLIENTS = 3, CHANGES_MAX = 16, OLD_TIME = 1700000000 };

typedef struct {
    uint64_t seed, random;
    nanos_t now;
    bool calm; /* no further fault is made, and stalls are over */

    settings_t *settings;
    size_t most_children; /* the largest `pool` so far */
    context_t context;
    service_t *service;
    session_t *session;

    /* Backup 2 of each client is deleted and made anew at these times, under the same number. */
    nanos_t changed_at[CLIENTS][CHANGES_MAX];
    int changes[CLIENTS];
    size_t wide_files; /* in one directory of the first client */
    nanos_t down_until;
    int files_unanswered; /* the times that `p:*` has been asked, and not answered whole */
} sim_t;

extern sim_t sim;

/* From 0 to `bound` - 1. */
uint64_t sim_random(uint64_t bound);

static inline bool sim_one_in(uint64_t count)
{
    return sim_random(count) == 0;
}

#define SIM_PICK(array) ((array)[sim_random(COUNT_OF(array))])

/* Ends the program, and names the promise and the seed. */
_Noreturn PRINTF_LIKE(2) void sim_broken(const char *promise, const char *format, ...);

/* How often the client's backup 2 had been replaced at that time. */
int model_generation(size_t client, nanos_t time);

/* burp's reply at that time, which the reply holds as a label. `view` gives the generations that
 * `c:` shows. Free it. */
char *model_reply(const query_t *query, nanos_t time, const int view[CLIENTS]);

/* The rows of `walk` for a directory of a backup in that generation. Free them. */
char *model_walk(const query_t *query, int generation);

/* The client's place, or CLIENTS if there is no such client. */
size_t model_client(bytes_t name);

/* Lets each child take its next step if that is due, and returns when the next one is. */
nanos_t children_run(void);
void children_on_ask(monitor_t *monitor);

transport_t callers_open(void);

/* One random deed of a caller or of the link. */
void callers_act(void);

/* Asks something that must succeed, in the calm. */
void callers_probe(void);

/* Callers that are reading give their credit. Returns whether any did. */
bool callers_read(void);
void callers_check_deadlines(void);
size_t callers_open_requests(void);
