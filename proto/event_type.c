#include "proto/event_type.h"

const char *event_type_name(event_type_t type)
{
#define X(id, name) name,
    static const char *const names[] = {EVENT_TYPES(X)};
#undef X
    return names[type];
}

bool event_types_parse(bytes_t names, unsigned *set, problem_t *problem)
{
    *set = 0;
    do {
        bytes_t name = bytes_take_until(&names, ',');
        event_type_t type = 0;
        while (type < EVENT_TYPE_COUNT && !bytes_are(name, event_type_name(type)))
            type++;
#define X(id, name) " " name
        if (type == EVENT_TYPE_COUNT)
            return FAIL(problem, "\"%.*s\" is not one of the types of event:" EVENT_TYPES(X),
                        BYTES_ARGS(name));
#undef X
        *set |= 1U << type;
    } while (bytes_skip(&names, ","));
    return true;
}
