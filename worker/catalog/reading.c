#include "worker/catalog/reading.h"

#include "worker/common/printout.h"

enum { SLICE_SIZE = 64 << 10, STEPS_BETWEEN_CHECKS = 16 };

#define SLICE_TIME MILLISECONDS(10)

static void find_slots(reading_t *reading)
{
    const backup_set_t *held = &reading->file->summary.backups;
    reading->numbers = must(calloc(held->count + 1, sizeof *reading->numbers));
    for (uint32_t i = 0; i < reading->backups.count; i++) {
        backup_key_t key = reading->backups.keys[i];
        uint32_t slot = backup_set_place(held, key);
        reading->file->frames.is_damaged |= !backup_set_has(held, key);
        reading->numbers[slot] = key.number;
        for (size_t side = 0; side < COUNT_OF(reading->slots); side++)
            if (reading->question.backups[side] == key.number)
                reading->slots[side] = slot;
    }
}

static bool begin(reading_t *reading)
{
    reading->file = catalog_file_open(reading->file_path, &reading->slice.problem);
    if (!reading->file)
        return false;
    reading->file->frames.is_damaged |=
        !bytes_are(reading->file->summary.burp_client, reading->burp_client);
    find_slots(reading);
    reading->question.begin(reading);
    return true;
}

static void run(task_t *task)
{
    reading_t *reading = (reading_t *)task;
    slice_t *slice = &reading->slice;
    slice->rows->size = 0;
    if (!reading->file && !begin(reading)) {
        slice->outcome = SLICE_UNREADABLE;
        return;
    }
    printout_t rows;
    printout_open(&rows);
    nanos_t until = clock_now() + SLICE_TIME;
    bool has_more = true;
    while (has_more && ftell(rows.out) < SLICE_SIZE && clock_now() < until)
        for (int i = 0; has_more && i < STEPS_BETWEEN_CHECKS; i++)
            has_more = reading->question.step(reading, rows.out);
    printout_close(&rows, slice->rows);
    slice->outcome = has_more ? SLICE_MORE : reading->lacks_path ? SLICE_NO_SUCH_PATH : SLICE_LAST;
    if (reading->file->frames.is_damaged) {
        slice->outcome = SLICE_DAMAGED;
        slice->rows->size = 0;
    }
}

static void finish(task_t *task, nanos_t now)
{
    reading_t *reading = (reading_t *)task;
    reading->is_on_thread = false;
    if (task->cancelled)
        reading_destroy(&reading);
    else
        reading->done(reading->arg, &reading->slice, now);
}

reading_t *reading_new(const reading_spec_t *spec, char *file_path, thread_t *thread)
{
    reading_t *reading = NEW(reading_t);
    *reading = (reading_t){
        .task = {run, finish},
        .question = *spec->question,
        .server = must_format("%s", spec->server),
        .burp_client = must_copy(spec->burp_client),
        .slots = {UINT32_MAX, UINT32_MAX},
        .file_path = file_path,
        .text = path_from_user(spec->question->text),
        .backups = backup_set_copy(spec->backups),
        .thread = thread,
        .done = spec->done,
        .arg = spec->arg,
        .slice.rows = blob_new(),
    };
    reading->question.text = bytes_of(reading->text);
    reading->path = path_trim(reading->question.text);
    return reading;
}

void reading_destroy(reading_t **reading_p)
{
    reading_t *reading = *reading_p;
    *reading_p = NULL;
    if (!reading)
        return;
    reading->task.cancelled = true;
    if (reading->is_on_thread)
        return;
    tree_cursor_close(&reading->cursor);
    catalog_file_close(&reading->file);
    pattern_destroy(&reading->pattern);
    backup_set_clear(&reading->backups);
    blob_release(&reading->slice.rows);
    free(reading->numbers);
    free(reading->server);
    free(reading->burp_client);
    free(reading->file_path);
    free(reading->text);
    free(reading);
}

void reading_continue(reading_t *reading)
{
    reading->is_on_thread = true;
    thread_submit(reading->thread, &reading->task);
}
