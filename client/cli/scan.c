#include "client/cli/scan.h"

#include <yajl/yajl_parse.h>

#include "base/runtime/alloc.h"

/* The objects around a list: the reply, a client, a backup, and its `browse` or `logs`. */
enum { LIST_DEPTH = 4 };

static yajl_handle parser_new(const yajl_callbacks *callbacks, void *context)
{
    yajl_handle parser = must(yajl_alloc(callbacks, NULL, context));
    yajl_config(parser, yajl_dont_validate_strings, 1);
    yajl_config(parser, yajl_allow_multiple_values, 1);
    return parser;
}

/* Frees the parser. */
static bool parse(yajl_handle parser, bytes_t text)
{
    bool valid =
        yajl_parse(parser, (const unsigned char *)text.data, text.size) == yajl_status_ok &&
        yajl_complete_parse(parser) == yajl_status_ok;
    yajl_free(parser);
    return valid;
}

/* The first member of each context that counts the objects that are open. */
typedef struct {
    size_t depth;
} nesting_t;

static int enter_object(void *context)
{
    ((nesting_t *)context)->depth++;
    return 1;
}

static int leave_object(void *context)
{
    ((nesting_t *)context)->depth--;
    return 1;
}

/* Without a callback for numbers, yajl converts them, and rejects those that overflow. */
static int skip_number(void *context, const char *digits, size_t size)
{
    return 1;
}

typedef struct {
    nesting_t nesting;
    yajl_handle parser;
    bytes_t name;
    bool key_matches;
    size_t open_arrays; /* the list, and any inside it */
    size_t start, end;
} finder_t;

static int finder_on_key(void *context, const unsigned char *key, size_t size)
{
    finder_t *finder = context;
    finder->key_matches = finder->nesting.depth == LIST_DEPTH && !finder->end &&
                          bytes_equal(finder->name, (bytes_t){(const char *)key, size});
    return 1;
}

static int finder_on_array(void *context)
{
    finder_t *finder = context;
    if ((finder->open_arrays || finder->key_matches) && finder->open_arrays++ == 0)
        finder->start = yajl_get_bytes_consumed(finder->parser) - 1;
    finder->key_matches = false;
    return 1;
}

static int finder_on_array_end(void *context)
{
    finder_t *finder = context;
    if (finder->open_arrays && --finder->open_arrays == 0)
        finder->end = yajl_get_bytes_consumed(finder->parser);
    return 1;
}

bytes_t scan_find_list(bytes_t reply, bytes_t name)
{
    static const yajl_callbacks callbacks = {
        .yajl_number = skip_number,
        .yajl_start_map = enter_object,
        .yajl_map_key = finder_on_key,
        .yajl_end_map = leave_object,
        .yajl_start_array = finder_on_array,
        .yajl_end_array = finder_on_array_end,
    };
    finder_t finder = {.name = name};
    finder.parser = parser_new(&callbacks, &finder);
    if (!parse(finder.parser, reply))
        return (bytes_t){0};
    return (bytes_t){reply.data + finder.start, finder.end - finder.start};
}

typedef struct {
    string_fn *fn;
    void *arg;
} string_reader_t;

static int strings_on_string(void *context, const unsigned char *string, size_t size)
{
    const string_reader_t *reader = context;
    reader->fn(reader->arg, (bytes_t){(const char *)string, size});
    return 1;
}

void scan_strings(bytes_t list, string_fn *fn, void *arg)
{
    static const yajl_callbacks callbacks = {.yajl_number = skip_number,
                                             .yajl_string = strings_on_string};
    parse(parser_new(&callbacks, &(string_reader_t){fn, arg}), list);
}

typedef struct {
    nesting_t nesting;
    const char *name_key;
    entry_fn *fn;
    void *arg;
    entry_t entry;
    char *name, *link;
    char **next_string; /* where the next value goes if it is a string, or NULL */
    int64_t *next_number;
} entry_reader_t;

static int entries_on_key(void *context, const unsigned char *text, size_t size)
{
    entry_reader_t *reader = context;
    entry_t *entry = &reader->entry;
    bytes_t key = {(const char *)text, reader->nesting.depth == 1 ? size : 0};
    reader->next_string = bytes_are(key, reader->name_key) ? &reader->name
                          : bytes_are(key, "link")         ? &reader->link
                                                           : NULL;
    reader->next_number = bytes_are(key, "mode")    ? &entry->mode
                          : bytes_are(key, "uid")   ? &entry->uid
                          : bytes_are(key, "gid")   ? &entry->gid
                          : bytes_are(key, "size")  ? &entry->size
                          : bytes_are(key, "mtime") ? &entry->mtime
                                                    : NULL;
    return 1;
}

static int entries_on_string(void *context, const unsigned char *string, size_t size)
{
    entry_reader_t *reader = context;
    if (reader->next_string) {
        free(*reader->next_string);
        *reader->next_string = must_copy((bytes_t){(const char *)string, size});
    }
    return 1;
}

static int entries_on_number(void *context, const char *digits, size_t size)
{
    const entry_reader_t *reader = context;
    if (reader->next_number) {
        char text[32] = "";
        memcpy(text, digits, MIN(size, sizeof text - 1));
        *reader->next_number = strtoll(text, NULL, 10);
    }
    return 1;
}

static void clear_entry(entry_reader_t *reader)
{
    free(reader->name);
    free(reader->link);
    *reader = (entry_reader_t){.name_key = reader->name_key, .fn = reader->fn, .arg = reader->arg};
}

static int entries_on_object_end(void *context)
{
    entry_reader_t *reader = context;
    if (--reader->nesting.depth == 0) {
        reader->entry.name = reader->name ? reader->name : "";
        reader->entry.link = reader->link ? reader->link : "";
        reader->fn(reader->arg, &reader->entry);
        clear_entry(reader);
    }
    return 1;
}

bool scan_entries(bytes_t text, const char *name_key, entry_fn *fn, void *arg)
{
    static const yajl_callbacks callbacks = {
        .yajl_number = entries_on_number,
        .yajl_string = entries_on_string,
        .yajl_start_map = enter_object,
        .yajl_map_key = entries_on_key,
        .yajl_end_map = entries_on_object_end,
    };
    entry_reader_t reader = {.name_key = name_key, .fn = fn, .arg = arg};
    bool valid = parse(parser_new(&callbacks, &reader), text);
    clear_entry(&reader);
    return valid;
}
