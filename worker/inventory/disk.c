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
    size_t changes_seen; /* these are known not to be for the journal */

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
    char *text =
        must_format("data_dir: %s. A restart would forget the failures seen meanwhile", cause);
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
    for (size_t i = 0; i < changes.count; i++)
        if (changes.items[i].kind == PUT_FAILURE)
            disk->handlers.written(disk->handlers.arg, &changes.items[i], ok, now);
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
    report(write->base.disk, write->changes, write->base.ok, now);
    free(write);
}

static changes_t take_changes(disk_t *disk)
{
    changes_t changes = disk->changes;
    disk->changes = (changes_t){0};
    disk->changes_seen = 0;
    return changes;
}

static void start_write(disk_t *disk)
{
    if (!disk->changes.count || disk->state != DISK_WRITABLE)
        return;
    write_t *write = NEW(write_t);
    *write = (write_t){{{run_write, finish_write}, disk}, take_changes(disk)};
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
    while (disk->changes_seen < disk->changes.count &&
           !change_is_for_journal(&disk->changes.items[disk->changes_seen]))
        disk->changes_seen++;
    if (disk->changes_seen < disk->changes.count ||
        (disk->changes.count && now >= disk->writes_at)) {
        disk->writes_at = now + WRITE_PERIOD;
        start_write(disk);
    }
}

struct disk_read {
    operation_t base;
    stored_t what;
    char *burp_client;
    backup_key_t *keys;
    char **texts;
    size_t count;
    disk_read_fn *done;
    void *arg;
    disk_read_t **handle;
};

static void run_read(task_t *task)
{
    disk_read_t *read = (disk_read_t *)task;
    for (size_t i = 0; read->base.ok && i < read->count; i++)
        read->base.ok = store_read(read->base.disk->store, read->what, bytes_of(read->burp_client),
                                   read->keys[i], &read->texts[i], &read->base.problem);
}

static void finish_read(task_t *task, nanos_t now)
{
    disk_read_t *read = (disk_read_t *)task;
    if (!read->base.ok)
        on_failed(&read->base);
    if (!task->cancelled) {
        *read->handle = NULL;
        read->done(read->arg, read->texts, now);
    }
    for (size_t i = 0; i < read->count; i++)
        free(read->texts[i]);
    free(read->texts);
    free(read->keys);
    free(read->burp_client);
    free(read);
}

void disk_read(disk_t *disk, stored_t what, bytes_t burp_client, const backup_key_t *keys,
               size_t count, disk_read_fn *done, void *arg, disk_read_t **handle)
{
    start_write(disk);
    disk_read_t *read = *handle = NEW(disk_read_t);
    *read = (disk_read_t){
        .base = {{run_read, finish_read}, disk, .ok = true},
        .what = what,
        .burp_client = must_copy(burp_client),
        .keys = memcpy(must(calloc(count, sizeof *keys)), keys, count * sizeof *keys),
        .texts = must(calloc(count, sizeof(char *))),
        .count = count,
        .done = done,
        .arg = arg,
        .handle = handle,
    };
    thread_submit(disk->context->disk, &read->base.task);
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
