#include "base/runtime/human.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "base/macros.h"

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };

static const human_t unknown = {"-"};

PRINTF_LIKE(1) static human_t spell(const char *format, ...)
{
    human_t human;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(human.text, sizeof human.text, format, arguments);
    va_end(arguments);
    return human;
}

human_t human_count(int64_t count)
{
    if (count < 0)
        return unknown;
    human_t groups = {""};
    for (; count >= 1000; count /= 1000)
        groups = spell(",%03" PRId64 "%s", count % 1000, groups.text);
    return spell("%" PRId64 "%s", count, groups.text);
}

human_t human_size(int64_t bytes)
{
    if (bytes < 1024)
        return bytes < 0 ? unknown : spell("%" PRId64 " B", bytes);
    const char *unit = "KMGTPE";
    double size = (double)bytes / 1024;
    for (; size >= 1023.5; unit++)
        size /= 1024;
    return spell("%.*f %ciB", size < 9.95 ? 1 : 0, size, *unit);
}

human_t human_duration(int64_t seconds)
{
    if (seconds < MINUTE)
        return seconds < 0 ? unknown : spell("%" PRId64 "s", seconds);
    if (seconds < HOUR)
        return spell("%" PRId64 "m%02" PRId64 "s", seconds / MINUTE, seconds % MINUTE);
    return spell("%" PRId64 "h%02" PRId64 "m", seconds / HOUR, seconds % HOUR / MINUTE);
}

human_t human_period(int64_t seconds)
{
    static const struct {
        int64_t size;
        const char *name;
    } units[] = {{DAY, "day"}, {HOUR, "hour"}, {MINUTE, "minute"}, {1, "second"}};
    size_t i = 0;
    while (units[i].size > 1 && (!seconds || seconds % units[i].size))
        i++;
    int64_t count = seconds / units[i].size;
    return spell("%s %s%s", human_count(count).text, units[i].name, count == 1 ? "" : "s");
}

human_t human_date(int64_t timestamp)
{
    human_t human;
    struct tm local;
    if (!localtime_r(&(time_t){(time_t)timestamp}, &local) ||
        !strftime(human.text, sizeof human.text, "%F %R", &local))
        return unknown;
    return human;
}

human_t human_age(int64_t timestamp)
{
    static const struct {
        int64_t from, size;
        char letter;
    } units[] = {
        {(int64_t)2 * DAY, DAY, 'd'}, {HOUR, HOUR, 'h'}, {MINUTE, MINUTE, 'm'}, {0, 1, 's'}};
    if (timestamp <= 0)
        return unknown;
    int64_t age = time(NULL) - timestamp;
    int64_t distance = age < 0 ? -age : age;
    size_t i = 0;
    while (distance < units[i].from)
        i++;
    human_t span = spell("%" PRId64 "%c", distance / units[i].size, units[i].letter);
    return age < 0 ? spell("in %s", span.text) : spell("%s ago", span.text);
}
