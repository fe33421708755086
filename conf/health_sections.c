#include "conf/health_sections.h"

#include <inttypes.h>
#include <stddef.h>
#include <strings.h>

#include "base/runtime/alloc.h"
#include "base/value.h"

typedef enum { AGE, SHARE, BOOLEAN, PATTERNS, TEXT } kind_t;

typedef struct {
    const char *name;
    size_t offset;
    kind_t kind;
    bool only_in_groups;
} setting_t;

#define AT(name) #name, offsetof(health_section_t, name)

/* docs/configuration.md describes these. conf/health.c has the defaults. */
static const setting_t table[] = {
    {AT(warn), AGE},
    {AT(crit), AGE},
    {AT(shrink), SHARE},
    {AT(ignore), BOOLEAN, true},
    {AT(clients), PATTERNS, true},
    {AT(label), TEXT, true},
};

static const setting_t *find(const char *name)
{
    for (const setting_t *setting = table; setting < table + COUNT_OF(table); setting++)
        if (strcmp(setting->name, name) == 0)
            return setting;
    return NULL;
}

bool is_health_section(const char *section)
{
    return strcmp(section, "health") == 0 || bytes_start_with(bytes_of(section), "health ");
}

const char *health_section_for(const char *name)
{
    const setting_t *setting = find(name);
    return !setting ? NULL : setting->only_in_groups ? "Health NAME" : "Health";
}

static bool read_share(const char *text, int64_t *percent, problem_t *problem)
{
    if (strcasecmp(text, "off") == 0)
        text = "0";
    return value_percent(text, percent, problem) ||
           FAIL(problem, "must be a share such as 50%% or 0.5, or off, not \"%s\"", text);
}

static bool check_pattern(bytes_t pattern, problem_t *problem)
{
    return pattern.size || FAIL(problem, "has a comma with no pattern before it");
}

static bool set(health_section_t *section, const setting_t *setting, const char *text,
                problem_t *problem)
{
    void *field = (char *)section + setting->offset;
    if (setting->only_in_groups && !*section->name)
        return FAIL(problem, "belongs in a group. Give the section a name, as in [Health laptops]");
    if (setting->kind == AGE)
        return value_age(text, field, problem);
    if (setting->kind == SHARE)
        return read_share(text, field, problem);
    if (setting->kind == BOOLEAN)
        return value_boolean(text, field, problem);
    if (!*text)
        return FAIL(problem, "is empty. A value that starts with # needs quotes");
    if (setting->kind == PATTERNS && !value_list(text, check_pattern, problem))
        return false;
    *(char **)field = must_copy(bytes_of(text));
    return true;
}

/* Checks a section against itself and against those before it. */
static bool check(const health_sections_t *sections, const health_section_t *section,
                  problem_t *problem)
{
    for (const health_section_t *earlier = sections->items; earlier < section; earlier++)
        if (strcmp(earlier->name, section->name) == 0)
            return FAIL(problem, "is already on line %d", earlier->line);
    if (*section->name && !section->clients && !section->label)
        return FAIL(problem, "needs clients or label, to say which clients are in the group");
    if (section->clients && section->label)
        return FAIL(problem, "has both clients and label. Make a group for each");
    if (section->crit >= 0 && section->warn > section->crit)
        return FAIL(problem, "has warn above crit. Lower warn, or raise crit");
    return true;
}

/* Adds the section that starts with the entry at *index, and moves that past its last entry. */
static bool read_section(health_sections_t *sections, const ini_t *ini, size_t *index,
                         problem_t *problem)
{
    const ini_entry_t *entry = ini_entry(ini, *index);
    bytes_t name = bytes_trim(bytes_of(entry->section + strlen("health")));
    sections->items = must_grow(sections->items, sections->count, sizeof(health_section_t));
    health_section_t *section = &sections->items[sections->count++];
    *section = (health_section_t){
        .name = must_copy(name), .line = entry->section_line, .warn = -1, .crit = -1, .shrink = -1};

    for (; entry && entry->section_line == section->line; entry = ini_entry(ini, ++*index)) {
        const setting_t *setting = find(entry->name);
        if (setting && !set(section, setting, entry->value, problem))
            return ini_blame(ini, entry, problem);
    }
    return check(sections, section, problem) ||
           FAIL(problem, "%s:%d: [Health%s%s] %s", ini_path(ini), section->line,
                name.size ? " " : "", section->name, problem->text);
}

bool health_sections_read(health_sections_t *sections, const ini_t *ini, problem_t *problem)
{
    const ini_entry_t *entry;
    for (size_t index = 0; (entry = ini_entry(ini, index));) {
        if (!is_health_section(entry->section))
            index++;
        else if (!read_section(sections, ini, &index, problem))
            return false;
    }
    return true;
}

static void write_section(const health_section_t *section, FILE *out)
{
    fprintf(out, "[health %s]\n", section->name);
    if (section->warn >= 0)
        fprintf(out, "warn = %" PRId64 "s\n", section->warn);
    if (section->crit >= 0)
        fprintf(out, "crit = %" PRId64 "s\n", section->crit);
    if (section->shrink >= 0)
        fprintf(out, "shrink = %" PRId64 "%%\n", section->shrink);
    if (section->ignore)
        fputs("ignore = true\n", out);
    if (section->clients)
        ini_write_text(out, "clients", section->clients);
    if (section->label)
        ini_write_text(out, "label", section->label);
}

void health_sections_write(const health_sections_t *sections, FILE *out)
{
    for (size_t i = 0; i < sections->count; i++) {
        const health_section_t *section = &sections->items[i];
        /* A [Health] with nothing but unknown names would be written empty, and not read back. */
        if (*section->name || section->warn >= 0 || section->crit >= 0 || section->shrink >= 0)
            write_section(section, out);
    }
}

static char *copy_of(const char *text)
{
    return text ? must_copy(bytes_of(text)) : NULL;
}

health_sections_t health_sections_copy(const health_sections_t *sections)
{
    health_sections_t copy = {0};
    for (; copy.count < sections->count; copy.count++) {
        health_section_t section = sections->items[copy.count];
        section.name = copy_of(section.name);
        section.clients = copy_of(section.clients);
        section.label = copy_of(section.label);
        copy.items = must_grow(copy.items, copy.count, sizeof section);
        copy.items[copy.count] = section;
    }
    return copy;
}

void health_sections_clear(health_sections_t *sections)
{
    for (size_t i = 0; i < sections->count; i++) {
        free(sections->items[i].name);
        free(sections->items[i].clients);
        free(sections->items[i].label);
    }
    free(sections->items);
    *sections = (health_sections_t){0};
}
