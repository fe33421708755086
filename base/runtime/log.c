#include "base/runtime/log.h"

#include <stdarg.h>
#include <stdlib.h>
#include <time.h>

#include "base/runtime/text.h"

static const char *program_name = "burpmq";
static log_level_t last_level = LEVEL_INFO;

void log_init(const char *program, bool verbose)
{
    program_name = program;
    last_level = verbose ? LEVEL_DEBUG : LEVEL_INFO;
}

log_level_t log_sparingly(nanos_t *warned_at, nanos_t now)
{
    if (now < *warned_at + SECONDS(10))
        return LEVEL_DEBUG;
    *warned_at = now;
    return LEVEL_WARNING;
}

void log_at(log_level_t level, const char *format, ...)
{
    static const char *const prefixes[] = {"error: ", "warning: ", "", "debug: "};
    if (level > last_level)
        return;

    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    char stamp[32];
    struct tm local;
    strftime(stamp, sizeof stamp, "%F %T", localtime_r(&(time_t){time(NULL)}, &local));

    char *printable = text_printable(bytes_of(line));
    fprintf(stderr, "%s %s: %s%s\n", stamp, program_name, prefixes[level], printable);
    free(printable);
}
