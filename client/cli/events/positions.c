#include "client/cli/events/positions.h"

#include <inttypes.h>

#include "base/ini.h"
#include "base/runtime/alloc.h"

enum { DIGESTS_WRITTEN = 100, DIGEST_DIGITS = 16 };

position_t *positions_get(positions_t *positions, const char *server)
{
    for (size_t i = 0; i < positions->count; i++)
        if (strcmp(positions->items[i]->server, server) == 0)
            return positions->items[i];
    position_t *position = NEW(position_t);
    snprintf(position->server, sizeof position->server, "%s", server);
    position->seen = seen_new();
    positions->items = must_grow(positions->items, positions->count, sizeof(position_t *));
    return positions->items[positions->count++] = position;
}

static bool read_digests(seen_t *seen, const char *text, problem_t *problem)
{
    for (; *text; text += DIGEST_DIGITS + strspn(text + DIGEST_DIGITS, " ")) {
        if (strspn(text, "0123456789abcdef") != DIGEST_DIGITS)
            return FAIL(problem, "is damaged");
        seen_add(seen, strtoull(text, NULL, 16));
    }
    return true;
}

static bool read_member(position_t *position, const ini_entry_t *entry, problem_t *problem)
{
    if (strcmp(entry->name, "cursor") == 0) {
        snprintf(position->cursor, sizeof position->cursor, "%s", entry->value);
        return row_cursor_is_valid(entry->value) || FAIL(problem, "is damaged");
    }
    if (strcmp(entry->name, "seen") == 0)
        return read_digests(position->seen, entry->value, problem);
    if (strcmp(entry->name, "down_since") == 0)
        return value_count(entry->value, &position->down_since, problem);
    if (strcmp(entry->name, "down_is_told") == 0)
        return value_boolean(entry->value, &position->down_is_told, problem);
    return true;
}

/* A server's name is a value, since that of a section would lose its capitals. */
static bool read_entry(positions_t *positions, const ini_t *ini, const ini_entry_t *entry,
                       problem_t *problem)
{
    if (!bytes_start_with(bytes_of(entry->section), "server"))
        return true;
    const ini_entry_t *name = ini_require(ini, entry->section, "name", problem);
    return name && (value_name(bytes_of(name->value), problem) || ini_blame(ini, name, problem)) &&
           (read_member(positions_get(positions, name->value), entry, problem) ||
            ini_blame(ini, entry, problem));
}

static bool read_file(positions_t *positions, const ini_t *ini, problem_t *problem)
{
    if (!ini_check_format(ini, "cursor", 1, problem))
        return false;
    const ini_entry_t *entry = ini_require(ini, "cursor", "since", problem);
    if (!entry)
        return false;
    if (!value_count(entry->value, &positions->since, problem))
        return ini_blame(ini, entry, problem);
    for (size_t i = 0; (entry = ini_entry(ini, i)); i++)
        if (!read_entry(positions, ini, entry, problem))
            return false;
    return true;
}

bool positions_parse(positions_t *positions, bytes_t text, const char *path, problem_t *problem)
{
    ini_t *ini = ini_parse(text, path, problem);
    bool valid = ini && read_file(positions, ini, problem);
    ini_destroy(&ini);
    return valid;
}

static void write_position(FILE *out, const position_t *position)
{
    fprintf(out, "name = %s\n", position->server);
    if (*position->cursor)
        fprintf(out, "cursor = %s\n", position->cursor);
    if (position->down_since)
        fprintf(out, "down_since = %" PRId64 "\ndown_is_told = %s\n", position->down_since,
                position->down_is_told ? "true" : "false");
    size_t count = seen_count(position->seen);
    fputs("seen =", out);
    for (size_t i = count - MIN(count, (size_t)DIGESTS_WRITTEN); i < count; i++)
        fprintf(out, " %0*" PRIx64, DIGEST_DIGITS, seen_at(position->seen, i));
    fputc('\n', out);
}

char *positions_format(const positions_t *positions)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    fprintf(out, "# How far `burpmq events` has got.\n[Cursor]\nformat = 1\nsince = %" PRId64 "\n",
            positions->since);
    for (size_t i = 0; i < positions->count; i++) {
        fprintf(out, "\n[Server %zu]\n", i + 1);
        write_position(out, positions->items[i]);
    }
    fclose(out);
    return must(text);
}

void positions_clear(positions_t *positions)
{
    for (size_t i = 0; i < positions->count; i++) {
        seen_destroy(&positions->items[i]->seen);
        free(positions->items[i]);
    }
    free(positions->items);
    *positions = (positions_t){0};
}
