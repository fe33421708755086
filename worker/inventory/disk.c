#include "worker/inventory/disk.h"

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "base/runtime/text.h"

#define WRITE_PERIOD SECONDS(1)
#define OPEN_PERIOD SECONDS(5)
#define TRIAL SECONDS(2) /* a nearly full disk lets the store open, and fails the next write */

struct disk {
    context_t *context;
    disk_handlers_t handlers;
    store_t *store; /* the thread's */
    changes_t changes;
    size_t writes; /* under way. Changes wait for them, and then share one commit */

    enum { DISK_CLOSED, DISK_OPENING, DISK_WRITABLE } state;
    bool was_opened;
    nanos_t opens_at, writes_at, trusted_at;
    char *problem;
};

/* What every operation starts with. */
typedef struct {
    task_t task;
    disk_t *disk;
    bool ok;
    problem_t problem;
} operation_t;

static void set_problem(disk_t *disk, const problem_t *problem)
{
    char *cause = text_printable(bytes_of(problem->text));
    char *text = must_format(
        "data_dir: %s. A restart would forget the failures and events seen meanwhile", cause);
    if (!disk->problem || strcmp(disk->problem, text) != 0)
        log_warning("%s", text);
    free(cause);
    free(disk->problem);
    disk->problem = text;
}

/* Opening it again at once may well help, if a file is damaged or has been deleted. */
static void on_failed(const operation_t *operation)
{
    disk_t *disk = operation->disk;
    if (disk->state != DISK_WRITABLE)
        return;
    set_problem(disk, &operation->problem);
    disk->state = DISK_CLOSED;
}

typedef struct {
    operation_t base;
    records_t records;
} open_t;

static void run_open(task_t *task)
{
    open_t *open = (open_t *)task;
    open->base.ok = store_open(open->base.disk->store, &open->records, &open->base.problem);
}

static void finish_open(task_t *task, nanos_t now)
{
    open_t *open = (open_t *)task;
    disk_t *disk = open->base.disk;
    disk->state = open->base.ok ? DISK_WRITABLE : DISK_CLOSED;
    disk->opens_at = now + OPEN_PERIOD;
    disk->trusted_at = now + TRIAL;
    if (!open->base.ok && !task->cancelled)
        set_problem(disk, &open->base.problem);
    if (!task->cancelled && (open->base.ok || open->records.count || !disk->was_opened))
        disk->handlers.opened(disk->handlers.arg, &open->records, now);
    disk->was_opened = true;
    records_clear(&open->records);
    free(open);
}

typedef struct {
    operation_t base;
    changes_t changes;
} write_t;

static void report(disk_t *disk, changes_t changes, bool ok, nanos_t now)
{
    int64_t serial = 0;
    for (size_t i = 0; i < changes.count; i++) {
        const change_t *change = &changes.items[i];
        if (change->kind == PUT_FAILURE)
            disk->handlers.written(disk->handlers.arg, change, ok, now);
        serial = MAX(serial, change->event ? change->event->serial : change->head.last_serial);
    }
    if (serial)
        disk->handlers.published(disk->handlers.arg, serial, ok, now);
    changes_clear(&changes);
}

static void run_write(task_t *task)
{
    write_t *write = (write_t *)task;
    write->base.ok = store_write(write->base.disk->store, &write->changes, &write->base.problem);
}

static void finish_write(task_t *task, nanos_t now)
{
    write_t *write = (write_t *)task;
    if (task->cancelled && !write->base.ok) /* the worker is stopping */
        run_write(task);
    if (!write->base.ok)
        on_failed(&write->base);
    write->base.disk->writes--;
    report(write->base.disk, write->changes, write->base.ok, now);
    free(write);
}

static changes_t take_changes(disk_t *disk)
{
    changes_t changes = disk->changes;
    disk->changes = (changes_t){0};
    return changes;
}

static void start_write(disk_t *disk)
{
    if (!disk->changes.count || disk->state != DISK_WRITABLE)
        return;
    write_t *write = NEW(write_t);
    *write = (write_t){{{run_write, finish_write}, disk}, take_changes(disk)};
    disk->writes++;
    thread_submit(disk->context->disk, &write->base.task);
}

void disk_dispatch(disk_t *disk, nanos_t now)
{
    if (disk->state == DISK_CLOSED && now >= disk->opens_at) {
        open_t *open = NEW(open_t);
        open->base = (operation_t){{run_open, finish_open}, disk};
        disk->state = DISK_OPENING;
        thread_submit(disk->context->disk, &open->base.task);
    }
    if (disk->state != DISK_WRITABLE) {
        report(disk, take_changes(disk), false, now);
        return;
    }
    if (disk->problem && now >= disk->trusted_at) {
        log_info("data_dir can be written again");
        free(disk->problem);
        disk->problem = NULL;
    }
    if (disk->changes.count && !disk->writes &&
        (disk->changes.is_urgent || now >= disk->writes_at)) {
        disk->writes_at = now + WRITE_PERIOD;
        start_write(disk);
    }
}

/* What every read starts with. */
struct disk_read {
    operation_t base;
    char *burp_client;
    void *arg;
    disk_read_t **handle;
};

static void start_read(disk_read_t *read, bytes_t burp_client)
{
    start_write(read->base.disk);
    read->burp_client = must_copy(burp_client);
    *read->handle = read;
    thread_submit(read->base.disk->context->disk, &read->base.task);
}

/* Returns whether its result is still wanted. */
static bool end_read(disk_read_t *read)
{
    free(read->burp_client);
    if (!read->base.ok)
        on_failed(&read->base);
    if (!read->base.task.cancelled)
        *read->handle = NULL;
    return !read->base.task.cancelled;
}

typedef struct {
    disk_read_t read;
    stored_t what;
    backup_key_t *keys;
    char **texts;
    size_t count;
    disk_read_fn *done;
} text_read_t;

static void run_text_read(task_t *task)
{
    text_read_t *self = (text_read_t *)task;
    operation_t *base = &self->read.base;
    for (size_t i = 0; base->ok && i < self->count; i++)
        base->ok = store_read(base->disk->store, self->what, bytes_of(self->read.burp_client),
                              self->keys[i], &self->texts[i], &base->problem);
}

static void finish_text_read(task_t *task, nanos_t now)
{
    text_read_t *self = (text_read_t *)task;
    if (end_read(&self->read))
        self->done(self->read.arg, self->texts, now);
    for (size_t i = 0; i < self->count; i++)
        free(self->texts[i]);
    free(self->texts);
    free(self->keys);
    free(self);
}

void disk_read(disk_t *disk, stored_t what, bytes_t burp_client, const backup_key_t *keys,
               size_t count, disk_read_fn *done, void *arg, disk_read_t **handle)
{
    text_read_t *self = NEW(text_read_t);
    *self = (text_read_t){
        .read = {{{run_text_read, finish_text_read}, disk, .ok = true}, NULL, arg, handle},
        .what = what,
        .keys = memcpy(must(calloc(count, sizeof *keys)), keys, count * sizeof *keys),
        .texts = must(calloc(count, sizeof(char *))),
        .count = count,
        .done = done,
    };
    start_read(&self->read, burp_client);
}

typedef struct {
    disk_read_t read;
    event_page_t page;
    disk_page_fn *done;
} page_read_t;

static void run_page_read(task_t *task)
{
    page_read_t *self = (page_read_t *)task;
    operation_t *base = &self->read.base;
    self->page.filter.burp_client = bytes_of(self->read.burp_client);
    base->ok = store_read_events(base->disk->store, &self->page, &base->problem);
}

static void finish_page_read(task_t *task, nanos_t now)
{
    page_read_t *self = (page_read_t *)task;
    if (end_read(&self->read))
        self->done(self->read.arg, &self->page, self->read.base.ok, now);
    events_clear(&self->page.events);
    free(self);
}

void disk_read_events(disk_t *disk, const event_page_t *page, disk_page_fn *done, void *arg,
                      disk_read_t **handle)
{
    page_read_t *self = NEW(page_read_t);
    *self = (page_read_t){
        {{{run_page_read, finish_page_read}, disk, .ok = true}, NULL, arg, handle}, *page, done};
    start_read(&self->read, page->filter.burp_client);
}

void disk_read_cancel(disk_read_t **handle)
{
    if (*handle)
        (*handle)->base.task.cancelled = true;
    *handle = NULL;
}

disk_t *disk_new(context_t *context, disk_handlers_t handlers)
{
    disk_t *disk = NEW(disk_t);
    *disk = (disk_t){context, handlers, store_new(context->settings)};
    return disk;
}

void disk_destroy(disk_t **disk_p)
{
    disk_t *disk = *disk_p;
    if (!disk)
        return;
    problem_t problem;
    if (disk->state == DISK_WRITABLE && !store_write(disk->store, &disk->changes, &problem))
        set_problem(disk, &problem);
    changes_clear(&disk->changes);
    store_destroy(&disk->store);
    free(disk->problem);
    free(disk);
    *disk_p = NULL;
}

changes_t *disk_changes(disk_t *disk)
{
    return &disk->changes;
}

bool disk_is_writable(const disk_t *disk)
{
    return disk->state == DISK_WRITABLE;
}

const char *disk_problem(const disk_t *disk)
{
    return disk->problem;
}
