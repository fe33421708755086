#include "client/cli/when.h"

#include <ctype.h>

#include "base/value.h"

/* The local date and time at a moment, as if they were UTC, so that two can be compared. */
static int64_t wall_clock_at(time_t moment)
{
    struct tm local;
    return localtime_r(&moment, &local) ? timegm(&local) : -1;
}

/* Left to choose, mktime takes either side of a change of the clocks. So try both. */
int64_t when_local(struct tm wall)
{
    struct tm utc = wall, summer = wall, winter = wall;
    summer.tm_isdst = 1;
    winter.tm_isdst = 0;
    time_t one = mktime(&summer), other = mktime(&winter);
    return wall_clock_at(MIN(one, other)) >= timegm(&utc) ? MIN(one, other) : MAX(one, other);
}

/* strptime would take the month 13 for a 1 and some text, and so hide what is wrong. */
static bool take_field(const char **text, const char *separators, int digits, int *field)
{
    const char *at = *text;
    if (*separators && (!*at || !strchr(separators, *at++)))
        return false;
    const char *first = at;
    for (*field = 0; isdigit((unsigned char)*at) && at < first + digits; at++)
        *field = *field * 10 + (*at - '0');
    *text = at;
    return at > first;
}

static bool read_fields(const char *text, struct tm *wall)
{
    *wall = (struct tm){0};
    const char *rest = text;
    if (!take_field(&rest, "", 4, &wall->tm_year) || rest != text + 4 ||
        !take_field(&rest, "-", 2, &wall->tm_mon) || !take_field(&rest, "-", 2, &wall->tm_mday))
        return false;
    wall->tm_year -= 1900;
    wall->tm_mon--;
    if (*rest &&
        !(take_field(&rest, " T", 2, &wall->tm_hour) && take_field(&rest, ":", 2, &wall->tm_min)))
        return false;
    return !*rest || (take_field(&rest, ":", 2, &wall->tm_sec) && !*rest);
}

static bool is_in_calendar(struct tm wall)
{
    struct tm normal = wall;
    timegm(&normal);
    return normal.tm_mon == wall.tm_mon && normal.tm_mday == wall.tm_mday &&
           normal.tm_hour == wall.tm_hour && normal.tm_min == wall.tm_min;
}

bool when_parse(const char *text, int64_t now, int64_t *moment, problem_t *problem)
{
    struct tm wall;
    int64_t age;
    if (read_fields(text, &wall)) {
        if (!is_in_calendar(wall))
            return FAIL(problem, "names a date or time that does not exist: %s", text);
        *moment = when_local(wall);
    } else if (value_age(text, &age, problem)) {
        *moment = now - age;
    } else {
        return FAIL(problem,
                    "must be a date such as 2026-01-31 or 2026-01-31T14:30, in local time, or an "
                    "age with its unit, such as 12h, 30d or 2w, not \"%s\"",
                    text);
    }
    *moment = MAX(*moment, 0);
    return *moment <= now || FAIL(problem, "is in the future: %s", text);
}

bool when_parse_end(const char *text, int64_t *moment)
{
    struct tm wall;
    if (!read_fields(text, &wall) || !is_in_calendar(wall))
        return false;
    const char *colon = strchr(text, ':');
    int *last_field = !colon ? &wall.tm_mday : strchr(colon + 1, ':') ? &wall.tm_sec : &wall.tm_min;
    ++*last_field;
    *moment = when_local(wall);
    return true;
}
