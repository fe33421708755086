/* iniparser alone would cut values at `;`, join lines at `\`, reject long lines and pass over
 * unclosed quotes, differently from one version to the next. So one pass takes each value out of
 * its line and leaves the line's number in its place. iniparser then reads sections and names. */
#include "base/ini.h"

#include <iniparser.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

enum { FILE_MAX = 1 << 20, NAME_MAX_SIZE = 200 };

struct ini {
    const char *path;
    dictionary *names; /* "section:name@index" for each entry */
    char *values;      /* one after another, each ended by NUL */
    size_t values_size;
    ini_entry_t *entries;
    size_t count;
};

static bytes_t take_line(bytes_t *text)
{
    size_t size = 0;
    while (size < text->size && text->data[size] != '\n' && text->data[size] != '\r')
        size++;
    bytes_t line = {text->data, size};
    *text = bytes_after(*text, size);
    bytes_skip(text, "\r");
    bytes_skip(text, "\n");
    return bytes_trim(line);
}

static bool is_comment(bytes_t rest)
{
    return rest.size == 0 || rest.data[0] == '#' || rest.data[0] == ';';
}

static void keep(ini_t *ini, bytes_t part)
{
    memcpy(ini->values + ini->values_size, part.data, part.size);
    ini->values_size += part.size;
}

/* A value is bare text, or a quoted string, or a list of those with commas between. */
static bool read_value(ini_t *ini, bytes_t rest, problem_t *problem)
{
    while (bytes_start_with(rest, "\"") || bytes_start_with(rest, "'")) {
        char quote = rest.data[0];
        rest = bytes_after(rest, 1);
        keep(ini, bytes_take_until(&rest, quote));
        if (rest.size == 0)
            return FAIL(problem, "the quote is never closed");
        rest = bytes_trim(bytes_after(rest, 1));
        if (is_comment(rest))
            return true;
        if (!bytes_skip(&rest, ","))
            return FAIL(problem, "text follows the closing quote");
        keep(ini, bytes_of(","));
        rest = bytes_trim(rest);
    }
    keep(ini, bytes_trim(bytes_take_until(&rest, '#')));
    return true;
}

/* Excludes what iniparser gives a meaning to, and what a terminal would. */
static bool is_plain_name(bytes_t name)
{
    for (size_t i = 0; i < name.size; i++)
        if (name.data[i] < ' ' || name.data[i] > '~' || strchr("[]#;\"'\\", name.data[i]))
            return false;
    return name.size > 0 && name.size <= NAME_MAX_SIZE;
}

static bool mend_section(bytes_t line, FILE *mended, problem_t *problem)
{
    bytes_t name = bytes_trim(bytes_take_until(&line, ']'));
    if (!bytes_skip(&line, "]") || !is_comment(bytes_trim(line)) || !is_plain_name(name))
        return FAIL(problem, "a section must read [Name]");
    fprintf(mended, "[%.*s]\n", BYTES_ARGS(name));
    return true;
}

static bool mend_entry(ini_t *ini, bytes_t line, int number, FILE *mended, problem_t *problem)
{
    bytes_t name = bytes_trim(bytes_take_until(&line, '='));
    if (!bytes_skip(&line, "=") || bytes_hold(name, ':'))
        return FAIL(problem, "expected `name = value`, [Section] or a # comment");
    if (!is_plain_name(name))
        return FAIL(problem, "a name must be plain ASCII, without quotes or odd spaces");

    const char *value = ini->values + ini->values_size;
    if (!read_value(ini, bytes_trim(line), problem))
        return false;
    keep(ini, (bytes_t){"", 1});
    if (strlen(value) > INI_VALUE_MAX)
        return FAIL(problem, "the value is longer than %d bytes", INI_VALUE_MAX);
    fprintf(mended, "%.*s@%zu = %d\n", BYTES_ARGS(name), ini->count, number);
    ini->entries[ini->count++] = (ini_entry_t){.value = value, .line = number};
    return true;
}

static bool mend(ini_t *ini, bytes_t text, FILE *mended, problem_t *problem)
{
    for (int number = 1; text.size; number++) {
        bytes_skip(&text, "\xef\xbb\xbf");
        bytes_t line = take_line(&text);
        if (is_comment(line))
            continue;
        if (bytes_skip(&line, "[") ? !mend_section(line, mended, problem)
                                   : !mend_entry(ini, line, number, mended, problem))
            return FAIL(problem, "%s:%d: %s", ini->path, number, problem->text);
    }
    return true;
}

static bool read_names(ini_t *ini, bytes_t text, problem_t *problem)
{
    int fd = file_in_memory(bytes_of(""));
    FILE *mended = fd < 0 ? NULL : fdopen(fd, "w");
    if (!mended) {
        file_explain(problem, "read", ini->path);
        if (fd >= 0)
            close(fd);
        return false;
    }
    if (mend(ini, text, mended, problem)) {
        char path[32]; /* iniparser 4.1 reads only from a path */
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        ini->names = fflush(mended) == 0 ? iniparser_load(path) : NULL;
        if (!ini->names)
            file_explain(problem, "read", ini->path);
    }
    fclose(mended);
    return ini->names != NULL;
}

/* Cuts each of iniparser's keys into its parts, in place. */
static bool name_entries(ini_t *ini, problem_t *problem)
{
    size_t named = 0;
    for (size_t i = 0; i < (size_t)ini->names->size; i++) {
        char *key = ini->names->key[i];
        if (!key || !ini->names->val[i]) /* a free slot, or a section */
            continue;
        char *colon = strrchr(key, ':');
        char *at = strrchr(key, '@');
        *colon = *at = '\0';
        ini_entry_t *entry = &ini->entries[strtoul(at + 1, NULL, 10)];
        entry->section = key;
        entry->name = colon + 1;
        named++;
    }
    return named == ini->count || FAIL(problem, "%s: a section is named like an entry", ini->path);
}

static bool check_repeats(const ini_t *ini, problem_t *problem)
{
    for (const ini_entry_t *entry = ini->entries; entry < ini->entries + ini->count; entry++) {
        const ini_entry_t *first = ini_find(ini, entry->section, entry->name);
        if (first != entry) {
            problem_set(problem, "is already set on line %d", first->line);
            return ini_blame(ini, entry, problem);
        }
    }
    return true;
}

ini_t *ini_parse(bytes_t text, const char *path, problem_t *problem)
{
    if (bytes_hold(text, '\0')) {
        problem_set(problem, "%s holds NUL bytes, as UTF-16 does. Save it as UTF-8", path);
        return NULL;
    }
    ini_t *ini = calloc(1, sizeof *ini);
    if (ini) {
        ini->path = path;
        ini->values = malloc(text.size + 1);
        ini->entries = calloc(text.size / 2 + 1, sizeof *ini->entries); /* the least is "a=" */
    }
    if (!ini || !ini->values || !ini->entries)
        file_explain(problem, "read", path);
    else if (read_names(ini, text, problem) && name_entries(ini, problem) &&
             check_repeats(ini, problem))
        return ini;
    ini_destroy(&ini);
    return NULL;
}

ini_t *ini_load(const char *path, problem_t *problem)
{
    size_t size;
    char *text = file_read(path, FILE_MAX, &size, problem);
    if (!text)
        return NULL;
    ini_t *ini = ini_parse((bytes_t){text, size}, path, problem);
    sodium_memzero(text, size);
    free(text);
    return ini;
}

void ini_destroy(ini_t **ini)
{
    if (!*ini)
        return;
    if ((*ini)->names)
        iniparser_freedict((*ini)->names);
    if ((*ini)->values)
        sodium_memzero((*ini)->values, (*ini)->values_size);
    free((*ini)->values);
    free((*ini)->entries);
    free(*ini);
    *ini = NULL;
}

const ini_entry_t *ini_entry(const ini_t *ini, size_t index)
{
    return index < ini->count ? &ini->entries[index] : NULL;
}

const ini_entry_t *ini_find(const ini_t *ini, const char *section, const char *name)
{
    for (const ini_entry_t *entry = ini->entries; entry < ini->entries + ini->count; entry++)
        if (strcmp(entry->section, section) == 0 && strcmp(entry->name, name) == 0)
            return entry;
    return NULL;
}

const ini_entry_t *ini_require(const ini_t *ini, const char *section, const char *name,
                               problem_t *problem)
{
    const ini_entry_t *entry = ini_find(ini, section, name);
    if (!entry)
        problem_set(problem, "%s: [%s] has no %s", ini->path, section, name);
    return entry;
}

bool ini_blame(const ini_t *ini, const ini_entry_t *entry, problem_t *problem)
{
    return FAIL(problem, "%s:%d: %s %s", ini->path, entry->line, entry->name, problem->text);
}

bool ini_check_format(const ini_t *ini, const char *section, problem_t *problem)
{
    const ini_entry_t *format = ini_require(ini, section, "format", problem);
    if (!format)
        return false;
    if (strcmp(format->value, "1") == 0)
        return true;
    problem_set(problem, "is \"%s\", and this release of burpmq reads only 1", format->value);
    return ini_blame(ini, format, problem);
}
