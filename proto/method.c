#include "proto/method.h"

static const method_t methods[] = {
#define X(name, permission, routing, flags, seconds) \
    {#name, METHOD_##name, permission, routing, flags, SECONDS(seconds)},
    METHODS(X)
#undef X
};

const char *method_names(void)
{
#define X(name, ...) "," #name
    static const char all[] = METHODS(X);
#undef X
    return all + strlen(",query,");
}

const method_t *method_of(const message_t *request)
{
    if (request->type == MESSAGE_QUERY)
        return &methods[METHOD_query];
    if (request->type == MESSAGE_VERSIONS)
        return &methods[METHOD_versions];
    for (size_t i = 0; request->type == MESSAGE_CALL && i < COUNT_OF(methods); i++)
        if (i != METHOD_query && bytes_are(request->method, methods[i].name))
            return &methods[i];
    return NULL;
}

bool method_check_shape(const method_t *method, const message_t *request, problem_t *problem)
{
    bool streams = method->flags & METHOD_STREAMS;
    return streams == message_opens_stream(request) ||
           FAIL(problem, "the method %s gives %s", method->name,
                streams ? "a stream, and was called for one reply" : "one reply, not a stream");
}
