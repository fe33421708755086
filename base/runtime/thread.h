/* A thread for work that would hold up the event loop. Tasks run one at a time, in order, and each
 * comes back to the loop as an event. The thread starts with the first task. */
#pragma once

#include <stdatomic.h>

#include "base/macros.h"
#include "base/runtime/loop.h"

typedef struct thread thread_t;
typedef struct task task_t;

/* Make it the first member of a struct that holds the task's input and output. From thread_submit
 * until `finish`, the loop must leave those alone. */
struct task {
    void (*run)(task_t *task);                 /* on the thread, unless it is cancelled first */
    void (*finish)(task_t *task, nanos_t now); /* on the loop, always. It frees the task */
    atomic_bool cancelled;                     /* the loop may set it at any time */
    TAILQ_ENTRY(task) in_queue;
};

thread_t *thread_new(loop_t *loop);

/* Waits for the task that is running, and finishes the others as cancelled. */
void thread_destroy(thread_t **thread_p);

void thread_submit(thread_t *thread, task_t *task);
