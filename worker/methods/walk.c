/* walk: a stream of every entry below a directory of a backup, printed from the backup's index. */
#include <inttypes.h>
#include <sys/stat.h>

#include "base/runtime/alloc.h"
#include "worker/methods/methods.h"
#include "worker/methods/params.h"

typedef struct {
    index_cursor_t cursor;
    size_t path_size; /* of its directory, with a slash at the end */
} level_t;

typedef struct {
    producer_t base;
    file_index_t index;
    blob_t *path;
    record_t file; /* the one row, if the path is not a directory */
    level_t *levels;
    size_t depth;
} walker_t;

static void print_row(blob_t *out, const blob_t *path, const record_t *entry)
{
    static const size_t numbers[] = {RECORD_MODE, RECORD_UID, RECORD_GID, RECORD_SIZE,
                                     RECORD_MTIME};
    blob_add(out, bytes_of("{\"path\":"));
    record_print_string(out, blob_bytes(path));
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        record_print_number(out, entry, numbers[i]);
    if (entry->link.size) {
        blob_add(out, bytes_of(",\"link\":"));
        record_print_string(out, entry->link);
    }
    blob_add(out, bytes_of("}\n"));
}

/* Goes down into the directory that walker->path names. */
static void enter(walker_t *walker, index_block_t block)
{
    if (walker->path->size && !bytes_are(blob_bytes(walker->path), "/"))
        blob_add(walker->path, bytes_of("/"));
    walker->levels = must_grow(walker->levels, walker->depth, sizeof(level_t));
    level_t *level = &walker->levels[walker->depth++];
    level->path_size = walker->path->size;
    index_cursor_open(&level->cursor, &walker->index, block);
}

static void step(walker_t *walker, blob_t *out)
{
    level_t *level = &walker->levels[walker->depth - 1];
    if (!index_cursor_next(&level->cursor)) {
        walker->depth--;
        return;
    }
    const record_t *entry = &level->cursor.entry;
    if (bytes_are(entry->name, "."))
        return;
    walker->path->size = level->path_size;
    blob_add(walker->path, entry->name);
    if (!bytes_are(entry->name, "/"))
        print_row(out, walker->path, entry);
    if (level->cursor.below.printed_size)
        enter(walker, level->cursor.below);
}

static status_t produce(producer_t *base, blob_t *out, size_t limit, problem_t *problem)
{
    walker_t *walker = (walker_t *)base;
    if (walker->file.name.size)
        print_row(out, walker->path, &walker->file);
    while (walker->depth && out->size < limit)
        step(walker, out);
    base->finished = walker->depth == 0;
    return STATUS_OK;
}

static void destroy(producer_t *base)
{
    walker_t *walker = (walker_t *)base;
    blob_release(&walker->path);
    free(walker->levels);
}

static producer_t *walker_new(const file_index_t *index, bytes_t path, const index_place_t *place)
{
    walker_t *walker = NEW(walker_t);
    *walker = (walker_t){{produce, destroy, blob_share(index->blocks)}, *index, blob_of(path)};
    if (place->block.printed_size)
        enter(walker, place->block);
    else if (place->outcome == PATH_FOUND && !S_ISDIR(place->entry.numbers[RECORD_MODE]))
        walker->file = place->entry;
    return &walker->base;
}

typedef struct {
    json_t *params;
    query_t query;
    lookup_t lookup;
} walk_t;

static void on_found(void *arg, const lookup_result_t *result, nanos_t now)
{
    request_t *request = arg;
    const query_t *query = &((walk_t *)request->data)->query;
    problem_t problem;
    if (result->status != STATUS_OK) {
        request_fail(request, result->status, result->text, now);
    } else if (result->place->outcome == PATH_MISSING && query->path.size) {
        problem_set(&problem, "backup %" PRIu32 " of %.*s has no %.*s", query->backup,
                    BYTES_ARGS(query->client), BYTES_ARGS(query->path));
        request_fail(request, STATUS_NOT_FOUND, problem.text, now);
    } else {
        request_answer(request, walker_new(result->index, query->path, result->place),
                       result->asked_at, now);
    }
}

static void start(request_t *request, nanos_t now)
{
    walk_t *walk = request->data;
    walk->query = (query_t){.kind = QUERY_DIRECTORY, .client = request->burp_client};
    const param_t params[] = {
        {"backup", &walk->query.backup, PARAM_BACKUP, .required = true},
        {"path", &walk->query.path, PARAM_TEXT},
        {0},
    };
    problem_t problem;
    if (!query_check_client(request->burp_client, &problem) ||
        !(walk->params = params_read(request->params, params, &problem))) {
        request_fail(request, STATUS_BAD_QUERY, problem.text, now);
        return;
    }
    walk->query.path = query_trim_path(walk->query.path);
    method_look_up(request, &walk->lookup,
                   (lookup_spec_t){walk->query, .wants_index = true, .done = on_found}, now);
}

static void stop(request_t *request)
{
    walk_t *walk = request->data;
    lookup_cancel(&walk->lookup);
    json_destroy(&walk->params);
}

static const char *explain_delay(const request_t *request)
{
    return method_explain_lookup(request, &((walk_t *)request->data)->lookup);
}

const handler_t method_walk = {sizeof(walk_t), start, stop, explain_delay};
