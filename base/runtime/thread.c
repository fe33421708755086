#include "base/runtime/thread.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/runtime/alloc.h"

typedef TAILQ_HEAD(, task) task_list_t;

struct thread {
    int event; /* readable once a task is done */
    watch_t *watch;
    pthread_t id;
    bool started;

    pthread_mutex_t lock; /* over what follows */
    pthread_cond_t has_work;
    task_list_t queued, done;
    bool stopping;
};

static void *work(void *arg)
{
    thread_t *thread = arg;
    pthread_mutex_lock(&thread->lock);
    while (!thread->stopping) {
        task_t *task = TAILQ_FIRST(&thread->queued);
        if (!task) {
            pthread_cond_wait(&thread->has_work, &thread->lock);
            continue;
        }
        TAILQ_REMOVE(&thread->queued, task, in_queue);
        pthread_mutex_unlock(&thread->lock);
        if (!task->cancelled)
            task->run(task);
        pthread_mutex_lock(&thread->lock);
        TAILQ_INSERT_TAIL(&thread->done, task, in_queue);
        eventfd_write(thread->event, 1);
    }
    pthread_mutex_unlock(&thread->lock);
    return NULL;
}

static void on_done(void *arg, nanos_t now)
{
    thread_t *thread = arg;
    eventfd_read(thread->event, &(eventfd_t){0});
    task_list_t done = TAILQ_HEAD_INITIALIZER(done);
    pthread_mutex_lock(&thread->lock);
    TAILQ_CONCAT(&done, &thread->done, in_queue);
    pthread_mutex_unlock(&thread->lock);
    TAILQ_FOREACH_SAFE(task, &done, in_queue)
        task->finish(task, now);
}

thread_t *thread_new(loop_t *loop)
{
    thread_t *thread = NEW(thread_t);
    thread->event = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    thread->watch = loop_watch_input(loop, thread->event, on_done, thread);
    pthread_mutex_init(&thread->lock, NULL);
    pthread_cond_init(&thread->has_work, NULL);
    TAILQ_INIT(&thread->queued);
    TAILQ_INIT(&thread->done);
    return thread;
}

void thread_destroy(thread_t **thread_p)
{
    thread_t *thread = *thread_p;
    if (!thread)
        return;
    pthread_mutex_lock(&thread->lock);
    thread->stopping = true;
    pthread_cond_signal(&thread->has_work);
    pthread_mutex_unlock(&thread->lock);
    if (thread->started)
        pthread_join(thread->id, NULL);

    TAILQ_CONCAT(&thread->done, &thread->queued, in_queue);
    TAILQ_FOREACH_SAFE(task, &thread->done, in_queue) {
        task->cancelled = true;
        task->finish(task, clock_now());
    }
    watch_destroy(&thread->watch);
    close(thread->event);
    pthread_cond_destroy(&thread->has_work);
    pthread_mutex_destroy(&thread->lock);
    free(thread);
    *thread_p = NULL;
}

void thread_submit(thread_t *thread, task_t *task)
{
    if (!thread->started && pthread_create(&thread->id, NULL, work, thread) != 0)
        out_of_memory();
    thread->started = true;
    pthread_mutex_lock(&thread->lock);
    TAILQ_INSERT_TAIL(&thread->queued, task, in_queue);
    pthread_cond_signal(&thread->has_work);
    pthread_mutex_unlock(&thread->lock);
}
