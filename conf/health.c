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

/* `levels` has the most specific first, and ends with the defaults, which set everything. */
static health_limits_t combine(const health_section_t *const *levels)
{
    const health_section_t *const *warn = levels, *const *crit = levels, *const *shrink = levels;
    while ((*warn)->warn < 0)
        warn++;
    while ((*crit)->crit < 0)
        crit++;
    while ((*shrink)->shrink < 0)
        shrink++;
    health_limits_t limits = {(*warn)->warn, (*crit)->crit, (*shrink)->shrink, (*levels)->ignore};
    if (limits.warn > limits.crit) /* the one from the more specific level stays */
        limits.warn = limits.crit = warn < crit ? limits.warn : limits.crit;
    return limits;
}

health_limits_t health_limits(const settings_t *settings, const char *burp_client,
                              const char *const *labels, int64_t warn, int64_t crit)
{
    static const health_section_t unset = {.warn = -1, .crit = -1, .shrink = -1};
    static const health_section_t defaults = {.warn = 36L * 3600, .crit = 72L * 3600, .shrink = 50};
    const health_section_t caller = {.warn = warn, .crit = crit, .shrink = -1};
    const health_section_t *general = &unset, *group = &unset;
    for (size_t i = 0; i < settings->health.count; i++) {
        const health_section_t *section = &settings->health.items[i];
        if (!*section->name)
            general = section;
        else if (group == &unset && is_member(section, burp_client, labels))
            group = section;
    }
    return combine((const health_section_t *[]){group, &caller, general, &defaults});
}
