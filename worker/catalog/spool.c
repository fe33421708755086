#include "worker/catalog/spool.h"

#include <unistd.h>

enum { RUNS_MAX = 128 };

typedef struct {
    blob_t *root;
    tree_cursor_t cursor;
} run_t;

struct spool {
    frame_writer_t out;
    tree_writer_t *tree; /* of the last run, while that is being written */
    blob_t *last;        /* the path that was written or read last */
    frame_reader_t in;
    run_t runs[RUNS_MAX];
    size_t run_count;
    bool has_read;
};

typedef struct {
    bytes_t path;
    span_t span;
} item_t;

void batch_add(blob_t *batch, const record_t *record)
{
    static const size_t places[VERSION_NUMBERS] = {RECORD_MODE, RECORD_UID,   RECORD_GID,
                                                   RECORD_SIZE, RECORD_MTIME, RECORD_CTIME};
    pack_string(batch, path_trim(record->name));
    pack_string(batch, record->link);
    for (size_t i = 0; i < VERSION_NUMBERS; i++)
        pack_number(batch, (uint64_t)record->numbers[places[i]]);
}

/* Of two items with one path, the earlier stays first. */
static int by_path(const void *a, const void *b)
{
    bytes_t first = ((const item_t *)a)->path, second = ((const item_t *)b)->path;
    return path_precedes(first, second) || (bytes_equal(first, second) && first.data < second.data)
               ? -1
               : 1;
}

static item_t *sort_batch(bytes_t batch, size_t *count)
{
    item_t *items = NULL;
    bool is_sorted = true;
    *count = 0;
    for (unpacker_t in = {batch}; in.rest.size; ++*count) {
        items = must_grow(items, *count, sizeof *items);
        item_t *item = &items[*count];
        *item = (item_t){unpack_string(&in)};
        item->span.version.link = unpack_string(&in);
        for (size_t i = 0; i < VERSION_NUMBERS; i++)
            item->span.version.numbers[i] = (int64_t)unpack_number(&in);
        is_sorted = is_sorted && (!*count || by_path(item - 1, item) < 0);
    }
    if (!is_sorted)
        qsort(items, *count, sizeof *items, by_path);
    return items;
}

spool_t *spool_new(int fd, const room_t *room)
{
    spool_t *spool = NEW(spool_t);
    frame_writer_open(&spool->out, fd, 0, room);
    spool->last = blob_new();
    spool->in.fd = fd;
    return spool;
}

static void end_run(spool_t *spool)
{
    if (spool->tree)
        spool->runs[spool->run_count++].root = tree_finish(&spool->tree);
}

void spool_destroy(spool_t **spool_p)
{
    spool_t *spool = *spool_p;
    if (!spool)
        return;
    spool->out.has_failed = true; /* so that nothing more is written */
    end_run(spool);
    for (run_t *run = spool->runs; run < spool->runs + spool->run_count; run++) {
        tree_cursor_close(&run->cursor);
        blob_release(&run->root);
    }
    frame_writer_close(&spool->out);
    frame_reader_close(&spool->in);
    close(spool->in.fd);
    blob_release(&spool->last);
    free(spool);
    *spool_p = NULL;
}

static void remember(spool_t *spool, bytes_t path)
{
    spool->last->size = 0;
    blob_add(spool->last, path);
}

static bool check_writes(const spool_t *spool, problem_t *problem)
{
    return !spool->out.has_failed || FAIL(problem, "%s", spool->out.problem.text);
}

spool_outcome_t spool_write(spool_t *spool, bytes_t batch, problem_t *problem)
{
    size_t count;
    item_t *items = sort_batch(batch, &count);
    if (count && path_precedes(items[0].path, blob_bytes(spool->last)))
        end_run(spool);
    if (count && spool->run_count < RUNS_MAX) {
        if (!spool->tree)
            spool->tree = tree_writer_new(&spool->out, false);
        for (item_t *item = items; item < items + count; item++)
            tree_write(spool->tree, &(entry_t){item->path, &item->span, 1});
        remember(spool, items[count - 1].path);
    }
    free(items);
    if (spool->run_count == RUNS_MAX) {
        problem_set(problem, "its manifest is huge, and not in burp's order");
        return SPOOL_UNSORTED;
    }
    return check_writes(spool, problem) ? SPOOL_OK : SPOOL_UNWRITABLE;
}

bool spool_rewind(spool_t *spool, problem_t *problem)
{
    end_run(spool);
    for (run_t *run = spool->runs; run < spool->runs + spool->run_count; run++) {
        tree_cursor_close(&run->cursor);
        tree_cursor_open(&run->cursor, &spool->in, blob_bytes(run->root), 1);
        tree_next(&run->cursor);
    }
    spool->has_read = false;
    return check_writes(spool, problem);
}

/* A path that a manifest repeats is given once. */
const entry_t *spool_next(spool_t *spool)
{
    const entry_t *least = NULL;
    for (run_t *run = spool->runs; run < spool->runs + spool->run_count; run++) {
        tree_cursor_t *cursor = &run->cursor;
        while (spool->has_read && cursor->has_entry &&
               bytes_equal(cursor->entry.path, blob_bytes(spool->last)))
            tree_next(cursor);
        if (cursor->has_entry && (!least || path_precedes(cursor->entry.path, least->path)))
            least = &cursor->entry;
    }
    if (least)
        remember(spool, least->path);
    spool->has_read = true;
    return least;
}

bool spool_is_damaged(const spool_t *spool)
{
    return spool->in.is_damaged;
}
