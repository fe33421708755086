#include "conf/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stddef.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"

typedef enum { BOOLEAN, COUNT, SIZE, DURATION, TEXT, NAME, ENDPOINTS, CHOICE } kind_t;

enum {
    RESTART = 1, /* a running program can't take a new value */
    GATEWAY = 2, /* setting it asks for the gateway */
    DISK = 4,    /* a size that need not fit in memory */
};

typedef struct {
    const char *section;
    const char *name;
    size_t offset;
    kind_t kind;
    unsigned flags;
    const char *standard; /* the default; this and the bounds are as a user would type them */
    const char *least, *most;
} setting_t;

#define AT(section, name) #section, #name, offsetof(settings_t, section.name)

/* docs/configuration.md describes these. */
static const setting_t table[] = {
    {AT(global, pool), COUNT, 0, "5", "0", "128"},
    {AT(global, drain_timeout), DURATION, 0, "30", "0", "1h"},
    {AT(global, port), COUNT, GATEWAY | RESTART, "11111", "1", "65535"},
    {AT(global, bind), TEXT, GATEWAY | RESTART, ""},
    {AT(global, password), TEXT, GATEWAY, PUBLISHED_PASSWORD},
    {AT(global, ssl), BOOLEAN, GATEWAY, "false"},
    {AT(global, sslcert), TEXT, GATEWAY, ""},
    {AT(global, sslkey), TEXT, GATEWAY, ""},

    {AT(burp, burpbin), TEXT, 0, "/usr/sbin/burp"},
    {AT(burp, bconfcli), TEXT, 0, "/etc/burp/burp.conf"},
    {AT(burp, timeout), DURATION, 0, "15", "0.1", "1d"},
    {AT(burp, browse_timeout), DURATION, 0, "5m", "0.1", "1d"},
    {AT(burp, warmup_timeout), DURATION, 0, "10m", "1", "1d"},
    {AT(burp, child_lifetime), DURATION, 0, "10m", "1", "7d"},

    {AT(broker, listen), ENDPOINTS, RESTART, "tcp://127.0.0.1:11112"},
    {AT(broker, state_dir), TEXT, RESTART, "/var/lib/burpmq"},
    {AT(broker, max_connections), COUNT, 0, "4096", "1", "1000000"},
    {AT(broker, max_in_flight), COUNT, RESTART, "1024", "1", "4096"},
    {AT(broker, max_request), SIZE, 0, "30K", "256", "31K"},
    {AT(broker, max_pending), SIZE, 0, "64M", "1K", "64G"},
    {AT(broker, max_unsent), SIZE, 0, "64M", "2M", "64G"},

    {AT(worker, server), NAME, RESTART, "default"},
    {AT(worker, credentials), TEXT, RESTART, ""},
    {AT(worker, data_dir), TEXT, RESTART, ""},
    {AT(worker, keep_events), DURATION, 0, "400d", "1", "36500d"},
    {AT(worker, max_queue), SIZE, 0, "16M", "1K", "64G"},
    {AT(worker, max_reply), SIZE, 0, "1G", "1K", "64G"},
    {AT(worker, max_held), SIZE, 0, "2G", "1M", "1024G"},
    {AT(worker, max_unread), SIZE, RESTART, "1M", "256K", "1G"},
    {AT(worker, memory), SIZE, 0, "256M", "0", "1024G"},
    {AT(worker, max_index_files), COUNT, 0, "2000000", "0", "1000000000"},
    {AT(worker, catalog), CHOICE, 0, "demand"},
    {AT(worker, max_catalog), SIZE, DISK, "10G", "64K", "102400G"},
    {AT(worker, restore), BOOLEAN, 0, "false"},
    {AT(worker, max_restores), COUNT, 0, "1", "1", "32"},
    {AT(worker, max_restore_size), SIZE, DISK, "50G", "1K", "102400G"},

    {AT(gateway, server), NAME, 0, ""},
    {AT(gateway, credentials), TEXT, RESTART, ""},
    {AT(gateway, max_age), DURATION, 0, "2", "0", "60"},
    {AT(gateway, caller_timeout), DURATION, 0, "15", "0.1", "1h"},
    {AT(gateway, max_callers), COUNT, 0, "1024", "1", "1000000"},
    {AT(gateway, max_buffered), SIZE, 0, "1G", "1M", "1024G"},
};

static bool read_number(kind_t kind, const char *text, int64_t *value, problem_t *problem)
{
    return kind == COUNT  ? value_count(text, value, problem)
           : kind == SIZE ? value_size(text, value, problem)
                          : value_duration(text, value, problem);
}

static bool set_number(const setting_t *setting, const char *text, int64_t *value,
                       problem_t *problem)
{
    int64_t least, most;
    if (!read_number(setting->kind, setting->least, &least, problem) ||
        !read_number(setting->kind, setting->most, &most, problem) ||
        !read_number(setting->kind, text, value, problem))
        return false;
    bool is_memory = setting->kind == SIZE && !(setting->flags & DISK);
    if (is_memory && sizeof(size_t) < sizeof *value && *value > INT64_C(2) << 30)
        return FAIL(problem, "must be at most 2G on a 32-bit system, not %s", text);
    return (*value >= least && *value <= most) ||
           FAIL(problem, "must be from %s to %s, not %s", setting->least, setting->most, text);
}

/* In the order of catalog_mode_t. */
static const char *const catalog_modes[] = {"demand", "all", "off"};

static bool set_mode(const char *text, catalog_mode_t *mode, problem_t *problem)
{
    for (*mode = 0; *mode < COUNT_OF(catalog_modes); ++*mode)
        if (strcasecmp(text, catalog_modes[*mode]) == 0)
            return true;
    return FAIL(problem, "must be demand, all or off, not \"%s\"", text);
}

static bool set(settings_t *settings, const setting_t *setting, const char *text,
                problem_t *problem)
{
    void *field = (char *)settings + setting->offset;
    if (setting->kind == BOOLEAN)
        return value_boolean(text, field, problem);
    if (setting->kind == CHOICE)
        return set_mode(text, field, problem);
    if (setting->least)
        return set_number(setting, text, field, problem);
    if (setting->kind == NAME && *text && !value_name(bytes_of(text), problem))
        return false;
    if (setting->kind == ENDPOINTS && !value_list(text, value_endpoint, problem))
        return false;
    if (!*text && *setting->standard)
        return FAIL(problem, "is empty. A value that starts with # needs quotes");
    snprintf(field, sizeof(setting_text_t), "%s", text);
    return true;
}

settings_t *settings_defaults(void)
{
    settings_t *settings = NEW(settings_t);
    problem_t problem;
    for (const setting_t *setting = table; setting < table + COUNT_OF(table); setting++)
        if (!set(settings, setting, setting->standard, &problem))
            log_error("the default of %s %s", setting->name, problem.text);
    return settings;
}

/* The setting with the entry's name. If two sections have one, the entry's own section wins. */
static const setting_t *find(const ini_entry_t *entry)
{
    const setting_t *found = NULL;
    for (const setting_t *setting = table; setting < table + COUNT_OF(table); setting++)
        if (strcmp(setting->name, entry->name) == 0 &&
            (!found || strcmp(setting->section, entry->section) == 0))
            found = setting;
    return found;
}

static void warn_unknown(const ini_t *ini, const ini_entry_t *entry, const setting_t *namesake)
{
    problem_t warning;
    const char *health_section = health_section_for(entry->name);
    if (health_section)
        problem_set(&warning, "is ignored here: it belongs in [%s]", health_section);
    else if (namesake)
        problem_set(&warning, "is ignored here: it belongs in [%c%s]",
                    namesake->section[0] - 'a' + 'A', namesake->section + 1);
    else
        problem_set(&warning, "is not a setting of burpmq, and is ignored");
    ini_blame(ini, entry, &warning);
    log_warning("%s", warning.text);
}

settings_t *settings_from(const ini_t *ini, problem_t *problem)
{
    settings_t *settings = settings_defaults();
    const ini_entry_t *entry;
    for (size_t i = 0; settings && (entry = ini_entry(ini, i)); i++) {
        if (is_health_section(entry->section) && health_section_for(entry->name))
            continue;
        const setting_t *setting = find(entry);
        if (!setting || strcmp(setting->section, entry->section) != 0) {
            warn_unknown(ini, entry, setting);
        } else if (set(settings, setting, entry->value, problem)) {
            settings->wants_gateway |= (setting->flags & GATEWAY) != 0;
        } else {
            ini_blame(ini, entry, problem);
            settings_destroy(&settings);
        }
    }
    if (settings && !health_sections_read(&settings->health, ini, problem))
        settings_destroy(&settings);
    return settings;
}

char *settings_data_dir(const settings_t *settings)
{
    if (*settings->worker.data_dir)
        return must_copy(bytes_of(settings->worker.data_dir));
    return must_format("%s/data/%s", settings->broker.state_dir, settings->worker.server);
}

/* A file that this user may not see is given the benefit of the doubt: the service's user may. */
static bool check_exists(const char *name, const char *path, problem_t *problem)
{
    return access(path, F_OK) == 0 || errno == EACCES ||
           FAIL(problem, "%s names \"%s\", which does not exist", name, path);
}

bool settings_check_burp_files(const settings_t *settings, problem_t *problem)
{
    return check_exists("burpbin", settings->burp.burpbin, problem) &&
           check_exists("bconfcli", settings->burp.bconfcli, problem);
}

char *settings_find(void)
{
    /* After our own, the places where bui-monitor looks, for the usual prefixes of Python. */
    static const char *const places[] = {"/etc/burpmq",       ".",
                                         "share/burpui",      "/etc/burp",
                                         "/usr/share/burpui", "/usr/local/share/burpui"};
    static const char *const names[] = {"burpmq.cfg", "buimonitor.cfg", "bui-monitor.cfg",
                                        "etc/buimonitor.cfg", "etc/bui-monitor.cfg"};
    for (size_t place = 0; place < COUNT_OF(places); place++) {
        for (size_t name = 0; name < COUNT_OF(names); name++) {
            char *path = must_format("%s/%s", places[place], names[name]);
            struct stat status;
            if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
                return path;
            free(path);
        }
    }
    return NULL;
}

settings_t *settings_load(const char *path, problem_t *problem)
{
    ini_t *ini = ini_load(path, problem);
    settings_t *settings = ini ? settings_from(ini, problem) : NULL;
    ini_destroy(&ini);
    return settings;
}

settings_t *settings_copy(const settings_t *settings)
{
    settings_t *copy = NEW(settings_t);
    *copy = *settings;
    copy->health = health_sections_copy(&settings->health);
    return copy;
}

void settings_destroy(settings_t **settings)
{
    if (!*settings)
        return;
    sodium_memzero((*settings)->global.password, sizeof(setting_text_t));
    health_sections_clear(&(*settings)->health);
    free(*settings);
    *settings = NULL;
}

void settings_keep_fixed(settings_t *settings, const settings_t *running)
{
    for (const setting_t *setting = table; setting < table + COUNT_OF(table); setting++) {
        char *field = (char *)settings + setting->offset;
        const char *old = (const char *)running + setting->offset;
        size_t size = setting->least ? sizeof(int64_t) : strlen(old) + 1;
        if ((setting->flags & RESTART) && memcmp(field, old, size) != 0) {
            log_warning("%s has changed, which needs a restart", setting->name);
            memcpy(field, old, size);
        }
    }
}

static void write_setting(FILE *out, const setting_t *setting, const void *field)
{
    fprintf(out, "[%s]\n", setting->section);
    if (setting->kind == BOOLEAN)
        fprintf(out, "%s = %s\n", setting->name, *(const bool *)field ? "true" : "false");
    else if (setting->kind == COUNT || setting->kind == SIZE)
        fprintf(out, "%s = %" PRId64 "\n", setting->name, *(const int64_t *)field);
    else if (setting->kind == DURATION)
        fprintf(out, "%s = %.9f\n", setting->name, to_seconds(*(const nanos_t *)field));
    else if (setting->kind == CHOICE)
        fprintf(out, "%s = %s\n", setting->name, catalog_modes[*(const catalog_mode_t *)field]);
    else
        ini_write_text(out, setting->name, field);
}

char *settings_format(const settings_t *settings)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    for (const setting_t *setting = table; setting < table + COUNT_OF(table); setting++) {
        if (!(setting->flags & GATEWAY) || settings->wants_gateway)
            write_setting(out, setting, (const char *)settings + setting->offset);
    }
    health_sections_write(&settings->health, out);
    fclose(out);
    return text;
}
