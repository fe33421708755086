#include "worker/cache/entry_reader.h"

#include <yajl/yajl_parse.h>

#include "base/runtime/alloc.h"

enum {
    HEAD_MAX = 64 * 1024,
    ENTRY_DEPTH = 5, /* in the reply, a client, a backup and `browse`; no other object is as deep */
    NAME = 1,        /* an entry's members, counted from 1 */
    LINK,
    FIRST_NUMBER,
    MEMBERS = LINK + RECORD_NUMBERS,
};

struct entry_reader {
    yajl_handle parser;
    entry_fn *take;
    void *arg;
    blob_t *head;
    entries_outcome_t outcome; /* after ENTRIES_ODD, the JSON is still checked */
    size_t count;

    int depth;
    size_t member; /* of the entry being read: the last whose key has come */
    size_t values;
    blob_t *strings[2];
    record_t entry;
};

static void give_up(entry_reader_t *reader, entries_outcome_t outcome)
{
    reader->outcome = MAX(reader->outcome, outcome);
}

/* Whether the value that has come is the entry's to take. yajl's callbacks return 1 to go on. */
static bool takes(entry_reader_t *reader, bool as_expected)
{
    if (reader->depth != ENTRY_DEPTH || reader->outcome != ENTRIES_READ)
        return false;
    if (!as_expected || ++reader->values != reader->member)
        give_up(reader, ENTRIES_ODD);
    return reader->outcome == ENTRIES_READ;
}

static int on_key(void *arg, const unsigned char *text, size_t size)
{
    entry_reader_t *reader = arg;
    if (reader->depth != ENTRY_DEPTH)
        return 1;
    size_t member = ++reader->member;
    bytes_t key = {(const char *)text, size};
    if (member > MEMBERS ||
        !(member >= FIRST_NUMBER ? bytes_equal(key, record_keys[member - FIRST_NUMBER])
                                 : bytes_are(key, member == NAME ? "name" : "link")))
        give_up(reader, ENTRIES_ODD);
    return 1;
}

static int on_string(void *arg, const unsigned char *text, size_t size)
{
    entry_reader_t *reader = arg;
    if (takes(reader, reader->member < FIRST_NUMBER)) {
        blob_t *string = reader->strings[reader->member - NAME];
        string->size = 0;
        blob_add(string, (bytes_t){(const char *)text, size});
    }
    return 1;
}

/* As text, since yajl would call the least 64-bit number an overflow, and the reply invalid. */
static int on_number(void *arg, const char *text, size_t size)
{
    entry_reader_t *reader = arg;
    if (!takes(reader, reader->member >= FIRST_NUMBER))
        return 1;
    bool negative = text[0] == '-', whole = true;
    int64_t value = 0;
    for (size_t i = negative; whole && i < size; i++)
        whole = text[i] >= '0' && text[i] <= '9' && !__builtin_mul_overflow(value, 10, &value) &&
                !__builtin_add_overflow(value, negative ? '0' - text[i] : text[i] - '0', &value);
    reader->entry.numbers[reader->member - FIRST_NUMBER] = value;
    if (!whole)
        give_up(reader, ENTRIES_ODD);
    return 1;
}

static int on_object(void *arg)
{
    entry_reader_t *reader = arg;
    if (++reader->depth == ENTRY_DEPTH)
        reader->member = reader->values = 0;
    return 1;
}

static int on_object_end(void *arg)
{
    entry_reader_t *reader = arg;
    if (reader->depth == ENTRY_DEPTH && reader->values != MEMBERS)
        give_up(reader, ENTRIES_ODD);
    if (reader->depth-- != ENTRY_DEPTH || reader->outcome != ENTRIES_READ)
        return 1;
    reader->entry.name = blob_bytes(reader->strings[0]);
    reader->entry.link = blob_bytes(reader->strings[1]);
    reader->count++;
    reader->take(reader->arg, &reader->entry);
    return 1;
}

entry_reader_t *entry_reader_new(entry_fn *take, void *arg)
{
    static const yajl_callbacks callbacks = {
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_object_end,
    };
    entry_reader_t *reader = NEW(entry_reader_t);
    reader->parser = must(yajl_alloc(&callbacks, NULL, reader));
    yajl_config(reader->parser, yajl_dont_validate_strings, 1);
    reader->take = take;
    reader->arg = arg;
    reader->head = blob_new();
    reader->strings[0] = blob_new();
    reader->strings[1] = blob_new();
    return reader;
}

void entry_reader_destroy(entry_reader_t **reader)
{
    if (!*reader)
        return;
    yajl_free((*reader)->parser);
    blob_release(&(*reader)->head);
    blob_release(&(*reader)->strings[0]);
    blob_release(&(*reader)->strings[1]);
    free(*reader);
    *reader = NULL;
}

void entry_reader_feed(entry_reader_t *reader, bytes_t part)
{
    blob_add(reader->head, (bytes_t){part.data, MIN(part.size, HEAD_MAX - reader->head->size)});
    if (reader->outcome != ENTRIES_INVALID &&
        yajl_parse(reader->parser, (const unsigned char *)part.data, part.size) != yajl_status_ok)
        give_up(reader, ENTRIES_INVALID);
}

entries_outcome_t entry_reader_finish(entry_reader_t *reader)
{
    if (yajl_complete_parse(reader->parser) != yajl_status_ok)
        give_up(reader, ENTRIES_INVALID);
    return reader->outcome;
}

size_t entry_reader_count(const entry_reader_t *reader)
{
    return reader->count;
}

bool entry_reader_check(const entry_reader_t *reader, int64_t timestamp,
                        const backup_stats_t *stats, problem_t *problem)
{
    offsets_t *offsets = entry_reader_offsets(reader);
    backup_t backup = offsets ? offsets->backups[0] : (backup_t){0};
    free(offsets);
    if (!backup.finished || backup.timestamp != timestamp)
        return FAIL(problem, "burp gives no list of the backup's files. It may have been deleted");
    if (reader->outcome != ENTRIES_READ)
        return FAIL(problem, "burp lists the backup's files in a form that burpmq does not know");
    return backup_stats_check_count(stats, timestamp, reader->count, problem);
}

offsets_t *entry_reader_offsets(const entry_reader_t *reader)
{
    return offsets_of_listing(blob_bytes(reader->head));
}
