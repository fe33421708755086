/* Parameters are read within their bounds, or are refused with a reason. */
#include "tests/fuzz/fuzz.h"

#include "worker/methods/params.h"

static void fuzz(bytes_t input)
{
    uint32_t backup = 0;
    bytes_t path = {0};
    const json_t *clients = NULL;
    int64_t since = 0;
    bool waits;
    const param_t params[] = {
        {"backup", &backup, PARAM_BACKUP, .required = true},
        {"path", &path, PARAM_TEXT},
        {"clients", &clients, PARAM_TEXTS},
        {"since", &since, PARAM_COUNT},
        {"wait", &waits, PARAM_FLAG},
        {0},
    };
    problem_t problem = {""};
    json_t *json = params_read(input, params, &problem);
    CHECK(json ? backup >= 1 && backup <= INT32_MAX && !bytes_hold(path, '\0') : *problem.text);
    CHECK(!json || since >= 0);
    JSON_FOREACH(glob, json ? clients : NULL)
        CHECK(glob->type == JSON_STRING && strlen(glob->value.data) == glob->value.size);
    json_destroy(&json);
}
