/* iniparser alone would cut values at `;`, join lines at `\`, reject long lines and pass over
 * unclosed quotes, differently from one version to the next. So one pass takes each value out of
 * its line and leaves the line's number in its place. iniparser then reads sections and names.
 *
 * iniparser's time grows with the square of its input, so it gets the lines in batches. */
#include "base/ini.h"

#include <errno.h>
#include <iniparser.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

enum { FILE_MAX = 1 << 20, NAME_MAX_SIZE = 200, BATCH_LINES = 100 };

struct ini {
    const char *path;
    dictionary **batches; /* with the key "section:name@index" for each entry */
    size_t batch_count;
    char *values; /* one after another, each ended by NUL */
    size_t values_size;
    ini_entry_t *entries;
    const ini_entry_t **sorted; /* by section, name and line */
    size_t count;
    int error; /* errno, if a system call has failed */
};

/* The lines that iniparser reads next. */
typedef struct {
    FILE *file;
    size_t lines;
    bytes_t section; /* the current one, with which the next batch starts */
    int section_line;
} batch_t;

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

static bool mend_section(bytes_t line, int number, batch_t *batch, problem_t *problem)
{
    bytes_t name = bytes_trim(bytes_take_until(&line, ']'));
    if (!bytes_skip(&line, "]") || !is_comment(bytes_trim(line)) || !is_plain_name(name))
        return FAIL(problem, "a section must read [Name]");
    fprintf(batch->file, "[%.*s]\n", BYTES_ARGS(name));
    batch->section = name;
    batch->section_line = number;
    return true;
}

static bool mend_entry(ini_t *ini, bytes_t line, int number, batch_t *batch, problem_t *problem)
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
    fprintf(batch->file, "%.*s@%zu = %d\n", BYTES_ARGS(name), ini->count, number);
    ini->entries[ini->count++] =
        (ini_entry_t){.value = value, .line = number, .section_line = batch->section_line};
    return true;
}

static bool fail_to_read(ini_t *ini, problem_t *problem)
{
    ini->error = errno;
    file_explain(problem, "read", ini->path);
    return false;
}

/* Cuts each of iniparser's keys into its parts, in place. */
static void name_entries(ini_t *ini, const dictionary *names)
{
    for (size_t i = 0; i < (size_t)names->size; i++) {
        char *key = names->key[i];
        if (!key || !names->val[i]) /* a free slot, or a section */
            continue;
        char *colon = strrchr(key, ':');
        char *at = strrchr(key, '@');
        *colon = *at = '\0';
        ini_entry_t *entry = &ini->entries[strtoul(at + 1, NULL, 10)];
        entry->section = key;
        entry->name = colon + 1;
    }
}

/* Has iniparser read the batch, and starts the next. */
static bool finish_batch(ini_t *ini, batch_t *batch, problem_t *problem)
{
    char path[32]; /* iniparser 4.1 reads only from a path */
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(batch->file));
    dictionary *names = fflush(batch->file) == 0 ? iniparser_load(path) : NULL;
    if (!names)
        return fail_to_read(ini, problem);
    ini->batches[ini->batch_count++] = names;
    name_entries(ini, names);

    batch->lines = 0;
    if (fseek(batch->file, 0, SEEK_SET) != 0 || ftruncate(fileno(batch->file), 0) != 0)
        return fail_to_read(ini, problem);
    if (batch->section.size)
        fprintf(batch->file, "[%.*s]\n", BYTES_ARGS(batch->section));
    return true;
}

static bool read_lines(ini_t *ini, bytes_t text, batch_t *batch, problem_t *problem)
{
    for (int number = 1; text.size; number++) {
        bytes_skip(&text, "\xef\xbb\xbf");
        bytes_t line = take_line(&text);
        if (is_comment(line))
            continue;
        if (bytes_skip(&line, "[") ? !mend_section(line, number, batch, problem)
                                   : !mend_entry(ini, line, number, batch, problem))
            return FAIL(problem, "%s:%d: %s", ini->path, number, problem->text);
        if (++batch->lines == BATCH_LINES && !finish_batch(ini, batch, problem))
            return false;
    }
    return finish_batch(ini, batch, problem);
}

static bool read_entries(ini_t *ini, bytes_t text, problem_t *problem)
{
    int fd = file_in_memory(bytes_of(""));
    batch_t batch = {.file = fd < 0 ? NULL : fdopen(fd, "w")};
    if (!batch.file) {
        fail_to_read(ini, problem);
        if (fd >= 0)
            close(fd);
        return false;
    }
    bool done = read_lines(ini, text, &batch, problem);
    fclose(batch.file);
    return done;
}

static int compare_names(const void *a, const void *b)
{
    const ini_entry_t *x = *(const ini_entry_t *const *)a, *y = *(const ini_entry_t *const *)b;
    int order = strcmp(x->section, y->section);
    return order ? order : strcmp(x->name, y->name);
}

static int compare_names_and_lines(const void *a, const void *b)
{
    const ini_entry_t *x = *(const ini_entry_t *const *)a, *y = *(const ini_entry_t *const *)b;
    int order = compare_names(a, b);
    return order ? order : x->line - y->line;
}

static bool sort_entries(ini_t *ini, problem_t *problem)
{
    for (size_t i = 0; i < ini->count; i++) {
        if (!ini->entries[i].name)
            return FAIL(problem, "%s: a section is named like an entry", ini->path);
        ini->sorted[i] = &ini->entries[i];
    }
    qsort(ini->sorted, ini->count, sizeof(ini_entry_t *), compare_names_and_lines);
    return true;
}

/* Blames the first line of the file that repeats a setting. */
static bool check_repeats(const ini_t *ini, problem_t *problem)
{
    const ini_entry_t *repeat = NULL;
    for (size_t i = 1; i < ini->count; i++) {
        if (compare_names(&ini->sorted[i - 1], &ini->sorted[i]) == 0 &&
            (!repeat || ini->sorted[i]->line < repeat->line)) {
            repeat = ini->sorted[i];
            problem_set(problem, "is already set on line %d", ini->sorted[i - 1]->line);
        }
    }
    return !repeat || ini_blame(ini, repeat, problem);
}

static bool allocate(ini_t *ini, bytes_t text, problem_t *problem)
{
    size_t lines = 1;
    for (size_t i = 0; i < text.size; i++)
        lines += text.data[i] == '\n' || text.data[i] == '\r';
    ini->values = malloc(text.size + 1);
    ini->entries = calloc(lines, sizeof(ini_entry_t));
    ini->sorted = calloc(lines, sizeof(ini_entry_t *));
    ini->batches = calloc(lines / BATCH_LINES + 1, sizeof(dictionary *));
    return (ini->values && ini->entries && ini->sorted && ini->batches) ||
           fail_to_read(ini, problem);
}

ini_t *ini_parse(bytes_t text, const char *path, problem_t *problem)
{
    ini_t *ini = malloc(sizeof *ini);
    if (!ini) {
        file_explain(problem, "read", path);
        return NULL;
    }
    *ini = (ini_t){.path = path, .error = EINVAL};
    if (bytes_hold(text, '\0'))
        problem_set(problem, "%s holds NUL bytes, as UTF-16 does. Save it as UTF-8", path);
    else if (allocate(ini, text, problem) && read_entries(ini, text, problem) &&
             sort_entries(ini, problem) && check_repeats(ini, problem))
        return ini;
    int error = ini->error;
    ini_destroy(&ini);
    errno = error;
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
    for (size_t i = 0; i < (*ini)->batch_count; i++)
        iniparser_freedict((*ini)->batches[i]);
    free((*ini)->batches);
    if ((*ini)->values)
        sodium_memzero((*ini)->values, (*ini)->values_size);
    free((*ini)->values);
    free((*ini)->entries);
    free((*ini)->sorted);
    free(*ini);
    *ini = NULL;
}

const char *ini_path(const ini_t *ini)
{
    return ini->path;
}

const ini_entry_t *ini_entry(const ini_t *ini, size_t index)
{
    return index < ini->count ? &ini->entries[index] : NULL;
}

const ini_entry_t *ini_find(const ini_t *ini, const char *section, const char *name)
{
    const ini_entry_t *wanted = &(ini_entry_t){.section = section, .name = name};
    const ini_entry_t **found =
        bsearch(&wanted, ini->sorted, ini->count, sizeof(ini_entry_t *), compare_names);
    return found ? *found : NULL;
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

void ini_write_text(FILE *out, const char *name, const char *text)
{
    /* A value with both kinds of quote can only have been written bare. */
    const char *quote = !strchr(text, '"') ? "\"" : !strchr(text, '\'') ? "'" : "";
    fprintf(out, "%s = %s%s%s\n", name, quote, text, quote);
}

bool ini_check_format(const ini_t *ini, const char *section, int newest, problem_t *problem)
{
    const ini_entry_t *format = ini_require(ini, section, "format", problem);
    if (!format)
        return false;
    if (format->value[0] >= '1' && format->value[0] <= '0' + newest && !format->value[1])
        return true;
    problem_set(problem, "is \"%s\", and this release of burpmq reads only %s%d", format->value,
                newest > 1 ? "1 to " : "", newest);
    return ini_blame(ini, format, problem);
}
