#include "base/problem.h"

#include <stdarg.h>

void problem_set(problem_t *problem, const char *format, ...)
{
    problem_t draft;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(draft.text, sizeof draft.text, format, arguments);
    va_end(arguments);
    *problem = draft;
}
