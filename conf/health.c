#include "conf/health.h"

#include <fnmatch.h>

static bool matches_any(const char *patterns, const char *burp_client)
{
    for (bytes_t rest = bytes_of(patterns); rest.size;) {
        bytes_t item = bytes_take_item(&rest);
        setting_text_t pattern;
        snprintf(pattern, sizeof pattern, "%.*s", BYTES_ARGS(item));
        if (fnmatch(pattern, burp_client, 0) == 0)
            return true;
    }
    return false;
}

static bool is_member(const health_section_t *group, const char *burp_client,
                      const char *const *labels)
{
    if (group->clients)
        return matches_any(group->clients, burp_client);
    for (; group->label && *labels; labels++)
        if (strcmp(*labels, group->label) == 0)
            return true;
    return false;
}

/* If a level sets only one of warn and crit, and they then cross, the other moves to meet it. */
static void override(health_limits_t *limits, const health_section_t *level)
{
    if (level->warn >= 0) {
        limits->warn = level->warn;
        limits->crit = MAX(limits->crit, level->warn);
    }
    if (level->crit >= 0) {
        limits->crit = level->crit;
        limits->warn = MIN(limits->warn, level->crit);
    }
    if (level->shrink >= 0)
        limits->shrink = level->shrink;
    limits->ignore = level->ignore;
}

health_limits_t health_limits(const settings_t *settings, const char *burp_client,
                              const char *const *labels, int64_t warn, int64_t crit)
{
    const health_section_t *general = NULL, *group = NULL;
    for (size_t i = 0; i < settings->health.count; i++) {
        const health_section_t *section = &settings->health.items[i];
        if (!*section->name)
            general = section;
        else if (!group && is_member(section, burp_client, labels))
            group = section;
    }

    health_limits_t limits = {.warn = 36L * 3600, .crit = 72L * 3600, .shrink = 50};
    if (general)
        override(&limits, general);
    override(&limits, &(health_section_t){.warn = warn, .crit = crit, .shrink = -1});
    if (group)
        override(&limits, group);
    return limits;
}
