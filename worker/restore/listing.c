#include "worker/restore/listing.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "proto/flags.h"
#include "worker/burp/backup_stats.h"
#include "worker/cache/entry_reader.h"

struct listing {
    listing_spec_t spec;
    backup_key_t key; /* its number is 0 until burp has listed the backup */
    bool is_rebuilt;
    flow_t flow;
    waiter_t *waiter;
    reading_t *reading;
    backup_stats_t stats;
    entry_reader_t *reader;
};

static void ask(listing_t *listing, query_kind_t kind, const fetch_handlers_t *handlers,
                nanos_t now)
{
    fetch_spec_t spec = {
        .query = {kind, listing->spec.burp_client, listing->spec.backup,
                  .log = bytes_of("backup_stats")},
        .not_before = now,
        .flow = &listing->flow,
        .priority = listing->spec.priority,
        .purpose = FOR_INDEX,
        .handlers = handlers,
        .arg = listing,
    };
    fetch(listing->spec.fetcher, &spec, &listing->waiter, now);
}

static bool is_too_large(const listing_t *listing)
{
    return listing->spec.selection->memory > listing->spec.max_memory;
}

static void end(listing_t *listing, status_t status, const char *text, nanos_t now)
{
    if (status == STATUS_OK && is_too_large(listing)) {
        status = STATUS_TOO_LARGE;
        text = "the list of the chosen files needs more than a quarter of the worker's max_held";
    }
    listing->spec.done(listing->spec.arg, status, text, now);
}

static void on_entry(void *arg, const record_t *entry)
{
    listing_t *listing = arg;
    if (!is_too_large(listing))
        selection_offer(listing->spec.selection, entry);
}

static void begin_entries(void *arg)
{
    listing_t *listing = arg;
    selection_drop_items(listing->spec.selection);
    entry_reader_destroy(&listing->reader);
    listing->reader = entry_reader_new(on_entry, listing);
}

static void feed_entries(void *listing, bytes_t part)
{
    entry_reader_feed(((listing_t *)listing)->reader, part);
}

static bool finish_entries(void *listing)
{
    return entry_reader_finish(((listing_t *)listing)->reader) != ENTRIES_INVALID;
}

static void on_entries(void *arg, const fetch_result_t *result, nanos_t now)
{
    listing_t *listing = arg;
    problem_t problem;
    if (result->status != STATUS_OK)
        end(listing, result->status, result->text, now);
    else if (!entry_reader_check(listing->reader, listing->key.timestamp, &listing->stats,
                                 &problem))
        end(listing, STATUS_BURP_ERROR, problem.text, now);
    else
        end(listing, STATUS_OK, "", now);
}

static void on_stats(void *arg, const fetch_result_t *result, nanos_t now)
{
    static const sink_t sink = {begin_entries, feed_entries, finish_entries};
    static const fetch_handlers_t handlers = {on_entries, .sink = &sink};
    listing_t *listing = arg;
    if (result->status != STATUS_OK) {
        end(listing, result->status, result->text, now);
        return;
    }
    listing->stats = backup_stats_read(blob_bytes(result->reply), NULL);
    ask(listing, QUERY_FILES, &handlers, now);
}

static void read_from_burp(listing_t *listing, nanos_t now)
{
    static const fetch_handlers_t handlers = {on_stats};
    ask(listing, QUERY_LOG, &handlers, now);
}

/* These two run on the catalog's thread. A row is a record, followed by its strings. */
static void begin_rows(reading_t *reading)
{
    catalog_file_read(reading->file, reading->file->summary.paths, &reading->cursor);
    tree_seek(&reading->cursor, reading->path, path_precedes);
}

static bool write_row(reading_t *reading, FILE *out)
{
    const entry_t *entry = &reading->cursor.entry;
    if (!reading->cursor.has_entry || !path_is_within(entry->path, reading->path))
        return false;
    const version_t *version = entry_at(entry, reading->slots[0]);
    if (version) {
        record_t record = {entry->path, version->link,
                           .numbers = {[RECORD_MODE] = version->numbers[VERSION_MODE],
                                       [RECORD_UID] = version->numbers[VERSION_UID],
                                       [RECORD_GID] = version->numbers[VERSION_GID],
                                       [RECORD_SIZE] = version->numbers[VERSION_SIZE],
                                       [RECORD_MTIME] = version->numbers[VERSION_MTIME]}};
        fwrite(&record, sizeof record, 1, out);
        fprintf(out, "%.*s%.*s", BYTES_ARGS(record.name), BYTES_ARGS(record.link));
    }
    return tree_next(&reading->cursor);
}

/* False if a device has been chosen, since the catalog lacks its number. */
static bool take_rows(listing_t *listing, bytes_t rows)
{
    while (rows.size && !is_too_large(listing)) {
        record_t record;
        memcpy(&record, rows.data, sizeof record);
        record.name.data = rows.data + sizeof record;
        record.link.data = record.name.data + record.name.size;
        rows = bytes_after(rows, sizeof record + record.name.size + record.link.size);
        int64_t mode = record.numbers[RECORD_MODE];
        if (selection_offer(listing->spec.selection, &record) && (S_ISCHR(mode) || S_ISBLK(mode)))
            return false;
    }
    return true;
}

static void on_slice(void *arg, const slice_t *slice, nanos_t now)
{
    listing_t *listing = arg;
    bool is_usable = slice->outcome <= SLICE_LAST && take_rows(listing, blob_bytes(slice->rows));
    if (is_usable && slice->outcome == SLICE_MORE && !is_too_large(listing)) {
        reading_continue(listing->reading);
        return;
    }
    reading_destroy(&listing->reading);
    if (is_usable)
        end(listing, STATUS_OK, "", now);
    else
        read_from_burp(listing, now);
}

static void read_from_catalog(listing_t *listing)
{
    reading_spec_t spec = {
        .question = &(question_t){begin_rows, write_row, listing->spec.selection->top,
                                  .backups = {listing->key.number}},
        .server = "",
        .burp_client = listing->spec.burp_client,
        .backups = &(backup_set_t){.keys = &listing->key, .count = 1},
        .done = on_slice,
        .arg = listing,
    };
    listing->reading = catalog_read(listing->spec.catalog, &spec);
    reading_continue(listing->reading);
}

static backup_key_t find_backup(listing_t *listing, bytes_t reply)
{
    json_t *json = json_parse(reply);
    backup_key_t key = {0};
    JSON_FOREACH(backup, json_get(reply_row(json), "backups")) {
        if (reply_key(backup).number == listing->spec.backup && backup_is_finished(backup)) {
            key = reply_key(backup);
            listing->is_rebuilt = !json_lists(backup, "flags", "current") &&
                                  !json_lists(backup, "flags", "hardlinked");
        }
    }
    json_destroy(&json);
    return key;
}

static void on_backups(void *arg, const fetch_result_t *result, nanos_t now)
{
    listing_t *listing = arg;
    const listing_spec_t *spec = &listing->spec;
    if (result->status != STATUS_OK) {
        end(listing, result->status, result->text, now);
        return;
    }
    backup_key_t key = find_backup(listing, blob_bytes(result->reply));
    if (listing->key.number) {
        end(listing, backup_key_equal(key, listing->key) ? STATUS_OK : STATUS_NOT_FOUND,
            "the backup was deleted while it was being restored", now);
    } else if (!key.number) {
        problem_t problem;
        problem_set(&problem, "%.*s has no finished backup %" PRIu32, BYTES_ARGS(spec->burp_client),
                    spec->backup);
        end(listing, STATUS_NOT_FOUND, problem.text, now);
    } else {
        listing->key = key;
        if (catalog_has(spec->catalog, spec->burp_client, key))
            read_from_catalog(listing);
        else
            read_from_burp(listing, now);
    }
}

void listing_confirm(listing_t *listing, nanos_t now)
{
    static const fetch_handlers_t handlers = {on_backups};
    ask(listing, QUERY_CLIENT, &handlers, now);
}

listing_t *listing_start(const listing_spec_t *spec, nanos_t now)
{
    listing_t *listing = NEW(listing_t);
    listing->spec = *spec;
    listing_confirm(listing, now);
    return listing;
}

void listing_destroy(listing_t **listing)
{
    if (!*listing)
        return;
    fetch_cancel(&(*listing)->waiter);
    reading_destroy(&(*listing)->reading);
    entry_reader_destroy(&(*listing)->reader);
    free(*listing);
    *listing = NULL;
}

backup_key_t listing_backup(const listing_t *listing)
{
    return listing->key;
}

bool listing_is_rebuilt(const listing_t *listing)
{
    return listing->is_rebuilt;
}
