#include "client/cli/events/row.h"

#include <inttypes.h>
#include <sodium.h>

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"
#include "client/cli/output.h"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum { ID_MAX = 64 };

static bool is_word(const char *text, const char *alphabet, size_t most)
{
    size_t size = strspn(text, alphabet);
    return size && size <= most && !text[size];
}

bool row_cursor_is_valid(const char *cursor)
{
    return is_word(cursor, LETTERS_AND_DIGITS "-", ROW_CURSOR_SIZE - 1);
}

bool row_is_event(const json_t *row)
{
    return json_get(row, "type") != NULL;
}

/* A worker's key may be limited to one server, so it must not speak for another. */
static bool is_event_of(const json_t *row, const char *server)
{
    const json_t *named = json_get(row, "server");
    return named && bytes_are(named->value, server) &&
           is_word(json_text(row, "id"), LETTERS_AND_DIGITS, ID_MAX) &&
           is_word(json_text(row, "type"), LETTERS_AND_DIGITS "_", ID_MAX);
}

json_t *row_parse(bytes_t line, const char *server)
{
    json_t *row = json_parse(line);
    if (!row_cursor_is_valid(json_text(row, "cursor")) ||
        (row_is_event(row) && !is_event_of(row, server)))
        json_destroy(&row);
    return row;
}

json_t *row_make(event_type_t type, const char *server, const char *outage, int64_t time,
                 const char *note)
{
    unsigned char hash[crypto_generichash_BYTES_MIN];
    char id[sizeof hash * 2 + 1];
    char *text = must_format("%s %s %s", event_type_name(type), server, outage);
    crypto_generichash(hash, sizeof hash, (unsigned char *)text, strlen(text), NULL, 0);
    free(text);

    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    fprintf(out,
            "{\"id\":\"%s\",\"time\":%" PRId64 ",\"server\":\"%s\",\"client\":null,"
            "\"type\":\"%s\",\"backup\":null,\"note\":",
            sodium_bin2hex(id, sizeof id, hash, sizeof hash), time, server, event_type_name(type));
    json_write_string(out, bytes_of(note));
    fputc('}', out);
    fclose(out);
    json_t *row = must(json_parse((bytes_t){must(text), size}));
    row->span = (bytes_t){0};
    free(text);
    return row;
}

/* The cursor is left out, so that an event reads the same whenever it comes. */
void row_write_json(FILE *out, const json_t *event)
{
    char lead = '{';
    JSON_FOREACH(member, event) {
        if (bytes_are(member->key, "cursor"))
            continue;
        fputc(lead, out);
        lead = ',';
        text_write_json(out, member->key);
        fputc(':', out);
        if (member->type == JSON_STRING)
            text_write_json(out, member->value);
        else if (member->type == JSON_NULL)
            fputs("null", out);
        else
            output_json_to(out, member->span.size ? member->span : member->value);
    }
    fputs("}\n", out);
}

/* Returns whether the member has any text. */
static bool write_member(FILE *out, const char *lead, const json_t *event, const char *key)
{
    const json_t *member = json_get(event, key);
    if (!member || !member->value.size)
        return false;
    char *printable = text_printable(member->value);
    fprintf(out, "%s%s", lead, printable);
    free(printable);
    return true;
}

void row_write_text(FILE *out, const json_t *event)
{
    char date[40] = "-";
    struct tm local;
    if (localtime_r(&(time_t){(time_t)json_integer(event, "time")}, &local))
        strftime(date, sizeof date, "%F %T", &local);
    fprintf(out, "%s  %-15s", date, json_text(event, "type"));
    write_member(out, "  ", event, "server");
    write_member(out, "/", event, "client");
    write_member(out, " #", event, "backup");
    bool has_previous = write_member(out, "  ", event, "previous");
    bool has_state = write_member(out, has_previous ? " -> " : "  ", event, "state");
    write_member(out, has_state ? ": " : "  ", event, "note");
    fputc('\n', out);
}
