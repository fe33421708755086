#include "worker/restore/restore.h"

#include <inttypes.h>
#include <sodium.h>

#include "base/runtime/human.h"
#include "base/runtime/log.h"
#include "conf/restore_command.h"
#include "worker/catalog/path.h"
#include "worker/common/printout.h"
#include "worker/restore/retrieval.h"
#include "worker/restore/tar_writer.h"

/* burp's server says nothing while it rebuilds a file from deltas, which can outlast any listing.
 */
enum { SILENCE_IN_BROWSE_TIMEOUTS = 6 };

struct restore {
    task_t task; /* its thread has one at a time */
    bool is_on_thread;
    thread_t *thread;
    const restore_sources_t *sources;
    char *burp_client, *key_name, *password, *burpbin, *bconfcli, *data_dir;
    priority_t priority;

    restore_stage_t stage;
    bool is_released, is_clean;
    waitlist_t readers;
    status_t status;
    problem_t problem;

    listing_t *listing;
    retrieval_t retrieval;
    status_t task_status; /* this and the next are the thread's */
    problem_t task_problem;
    bool has_outcomes;
    restore_totals_t totals;
    tar_writer_t *writer;
    blob_t *ready, *next; /* pieces. The thread fills `next` while `ready` is sent */
    bool has_next;
};

static void on_task_done(task_t *task, nanos_t now);

static void submit(restore_t *restore, void (*run)(task_t *))
{
    restore->task = (task_t){run, on_task_done};
    restore->is_on_thread = true;
    thread_submit(restore->thread, &restore->task);
}

static void run_retrieval(task_t *task)
{
    restore_t *restore = (restore_t *)task;
    restore->task_status = retrieval_run(&restore->retrieval, &restore->task_problem);
}

static void run_writer(task_t *task)
{
    restore_t *restore = (restore_t *)task;
    bool ok = tar_write(restore->writer, restore->next, &restore->task_problem);
    restore->task_status = ok ? STATUS_OK : STATUS_BURP_ERROR;
}

static void run_cleanup(task_t *task)
{
    restore_t *restore = (restore_t *)task;
    tar_writer_destroy(&restore->writer);
    staging_remove(&restore->retrieval.staging);
}

static void move(restore_t *restore, restore_stage_t stage)
{
    restore->stage = stage;
    waitlist_wake(&restore->readers, STATUS_OK, "", clock_now());
}

static void suggest_burp(restore_t *restore)
{
    const selection_t *selection = restore->retrieval.selection;
    char *regex = restore_regex_for_all(selection->paths, selection->path_count);
    regex = regex ? regex : restore_regex_below(selection->top);
    printout_t advice;
    fprintf(printout_open(&advice),
            "%s. Run this on %s or on a restore_client instead: ", restore->problem.text,
            restore->burp_client);
    restore_command_write(advice.out, restore->burp_client, restore->retrieval.burp.backup, regex);
    char *text = printout_take(&advice);
    if (advice.size < sizeof restore->problem.text)
        problem_set(&restore->problem, "%s", text);
    else /* a command that is cut short would restore something else */
        problem_set(&restore->problem, "%s. Use `burp -a r` instead", restore->problem.text);
    free(text);
    free(regex);
}

static void end(restore_t *restore, status_t status, const char *text)
{
    restore->status = status;
    problem_set(&restore->problem, "%s", text);
    if (status != STATUS_OK)
        log_info("a restore from %s for the key %s ended: %s", restore->burp_client,
                 restore->key_name, text);
    if (status == STATUS_TOO_LARGE)
        suggest_burp(restore);
    listing_destroy(&restore->listing);
    restore->retrieval.is_cancelled = true;
    if (!restore->is_on_thread)
        submit(restore, run_cleanup);
    move(restore, RESTORE_ENDED);
}

static void end_archive(restore_t *restore)
{
    problem_t problem = {""};
    size_t failed = restore->totals.failed;
    SELECTION_FOREACH(item, restore->retrieval.selection)
        if (item->outcome == ITEM_FAILED && !*problem.text)
            problem_set(&problem, "%s %s not be restored%s %.500s: %s",
                        human_count((int64_t)failed).text,
                        failed == 1 ? "file could" : "files could",
                        failed == 1 ? ":" : ". The first is", item->path, item->reason);
    end(restore, failed ? STATUS_BURP_ERROR : STATUS_OK, problem.text);
}

/* Moves pieces along, from the thread to the reader. */
static void pump(restore_t *restore)
{
    if (!restore->has_next || restore->ready->size)
        return;
    blob_t *piece = restore->next;
    restore->next = restore->ready;
    restore->ready = piece;
    restore->has_next = false;
    if (piece->size) {
        submit(restore, run_writer);
        move(restore, RESTORE_SENDING);
    } else {
        end_archive(restore);
    }
}

static void add_event(const restore_t *restore)
{
    const selection_t *selection = restore->retrieval.selection;
    const restore_totals_t *totals = &restore->totals;
    char *note =
        must_format("%.1024s%s, %s, by the key %s", path_shown(bytes_of(selection->paths[0])).data,
                    selection->path_count > 1 ? " and more" : "", human_size(totals->bytes).text,
                    restore->key_name);
    printout_t details;
    fputs(",\"key\":", printout_open(&details));
    json_write_string(details.out, bytes_of(restore->key_name));
    fprintf(details.out, ",\"files\":%zu,\"bytes\":%" PRId64, totals->entries, totals->bytes);
    char *text = printout_take(&details);
    event_t event = {.type = EVENT_FILES_RESTORED,
                     .time = time(NULL),
                     .backup = listing_backup(restore->listing),
                     .burp_client = bytes_of(restore->burp_client),
                     .note = bytes_of(note),
                     .details = bytes_of(text)};
    journal_add(inventory_journal(restore->sources->inventory), event,
                (int64_t)clock_wall_microseconds());
    log_info("restoring from backup %" PRIu32 " of %s: %s", event.backup.number,
             restore->burp_client, note);
    free(text);
    free(note);
}

static void start_sending(restore_t *restore)
{
    SELECTION_FOREACH(item, restore->retrieval.selection) {
        restore->totals.entries += item_is_archived(item);
        restore->totals.failed += item->outcome == ITEM_FAILED;
        restore->totals.bytes += item_has_contents(item) ? item->staged_size : 0;
    }
    restore->has_outcomes = true;
    if (restore->totals.entries)
        add_event(restore);
    restore->writer = tar_writer_new(restore->retrieval.selection, &restore->retrieval.staging);
    submit(restore, run_writer);
    move(restore, RESTORE_SENDING);
}

/* A restore does not keep burp from deleting the backup, and burp then goes on with the next one's
 * files. So the backup is confirmed afterwards, also because that explains many a failure. */
static void on_listing_done(void *arg, status_t status, const char *text, nanos_t now)
{
    restore_t *restore = arg;
    if (status != STATUS_OK) {
        end(restore, status, text);
    } else if (restore->stage == RESTORE_LISTING) {
        restore->retrieval.is_rebuilt = listing_is_rebuilt(restore->listing);
        submit(restore, run_retrieval);
        move(restore, RESTORE_RETRIEVING);
    } else if (restore->task_status != STATUS_OK) {
        end(restore, restore->task_status, restore->task_problem.text);
    } else {
        start_sending(restore);
    }
}

static void on_task_done(task_t *task, nanos_t now)
{
    restore_t *restore = (restore_t *)task;
    restore->is_on_thread = false;
    restore->is_clean = task->run == run_cleanup;
    if (task->cancelled || restore->is_clean)
        return;
    if (restore->stage == RESTORE_ENDED) {
        submit(restore, run_cleanup);
    } else if (restore->stage == RESTORE_RETRIEVING) {
        listing_confirm(restore->listing, now);
        move(restore, RESTORE_CONFIRMING);
    } else if (restore->task_status != STATUS_OK) {
        end(restore, restore->task_status, restore->task_problem.text);
    } else {
        restore->has_next = true;
        pump(restore);
    }
}

void restore_begin(restore_t *restore, restore_load_t others, nanos_t now)
{
    const settings_t *settings = restore->sources->context->settings;
    if (!settings->worker.restore) {
        end(restore, STATUS_DENIED, RESTORES_ARE_OFF);
        return;
    }
    retrieval_t *retrieval = &restore->retrieval;
    retrieval->burp.burpbin = restore->burpbin = must_copy(bytes_of(settings->burp.burpbin));
    retrieval->burp.bconfcli = restore->bconfcli = must_copy(bytes_of(settings->burp.bconfcli));
    retrieval->burp.silence = SILENCE_IN_BROWSE_TIMEOUTS * settings->burp.browse_timeout;
    retrieval->data_dir = restore->data_dir = settings_data_dir(settings);
    retrieval->max_size = settings->worker.max_restore_size;
    retrieval->reserved = others.disk;
    size_t memory = (size_t)settings->worker.max_held / 4;
    listing_spec_t spec = {
        .fetcher = restore->sources->fetcher,
        .catalog = restore->sources->catalog,
        .priority = restore->priority,
        .burp_client = bytes_of(restore->burp_client),
        .backup = retrieval->burp.backup,
        .selection = retrieval->selection,
        .max_memory = memory - MIN(others.memory, memory),
        .done = on_listing_done,
        .arg = restore,
    };
    restore->listing = listing_start(&spec, now);
    move(restore, RESTORE_LISTING);
}

restore_t *restore_new(const restore_sources_t *sources, const restore_spec_t *spec)
{
    restore_t *restore = NEW(restore_t);
    *restore = (restore_t){
        .thread = thread_new(sources->context->loop),
        .sources = sources,
        .burp_client = must_copy(spec->burp_client),
        .key_name = must_copy(spec->key_name),
        .password = must_copy(spec->password),
        .priority = spec->priority,
        .retrieval = {.selection = spec->selection, .wants_one_file = spec->wants_one_file},
        .ready = blob_new(),
        .next = blob_new(),
    };
    restore->retrieval.burp = (burp_run_t){
        .password = restore->password, .burp_client = restore->burp_client, .backup = spec->backup};
    TAILQ_INIT(&restore->readers);
    return restore;
}

void restore_destroy(restore_t **restore_p)
{
    restore_t *restore = *restore_p;
    thread_destroy(&restore->thread);
    run_cleanup(&restore->task);
    selection_destroy(&restore->retrieval.selection);
    blob_release(&restore->ready);
    blob_release(&restore->next);
    sodium_memzero(restore->password, strlen(restore->password));
    char *strings[] = {restore->burp_client, restore->key_name, restore->password,
                       restore->burpbin,     restore->bconfcli, restore->data_dir};
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        free(strings[i]);
    free(restore);
    *restore_p = NULL;
}

void restore_await(restore_t *restore, wakeup_t *wakeup)
{
    waitlist_join(&restore->readers, wakeup);
}

restore_stage_t restore_stage(const restore_t *restore)
{
    return restore->stage;
}

void restore_progress(const restore_t *restore, int64_t *done, int64_t *total)
{
    int64_t written = restore->retrieval.written;
    *total = restore->retrieval.total;
    *done = MIN(written, *total);
}

const selection_t *restore_outcomes(const restore_t *restore, restore_totals_t *totals)
{
    *totals = restore->totals;
    return restore->has_outcomes ? restore->retrieval.selection : NULL;
}

bool restore_take(restore_t *restore, blob_t *out)
{
    if (restore->stage != RESTORE_SENDING || !restore->ready->size)
        return false;
    blob_add(out, blob_bytes(restore->ready));
    restore->ready->size = 0;
    pump(restore);
    return true;
}

status_t restore_status(const restore_t *restore, problem_t *problem)
{
    *problem = restore->problem;
    return restore->status;
}

void restore_release(restore_t *restore)
{
    restore->is_released = true;
    if (restore->stage != RESTORE_ENDED)
        end(restore, STATUS_CANCELLED, "its caller has gone");
}

void restore_add_load(const restore_t *restore, restore_load_t *load)
{
    int64_t done, total;
    restore_progress(restore, &done, &total);
    load->memory += restore->retrieval.selection->memory;
    load->disk += restore->stage == RESTORE_RETRIEVING ? total - done : 0;
}

const char *restore_client(const restore_t *restore)
{
    return restore->burp_client;
}

bool restore_has_turn(const restore_t *restore)
{
    return restore->stage == RESTORE_LISTING ||
           (restore->is_on_thread && restore->task.run == run_retrieval);
}

bool restore_is_idle(const restore_t *restore)
{
    return restore->is_released && restore->is_clean;
}
