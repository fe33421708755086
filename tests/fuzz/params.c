/* Parameters are read within their bounds, or are refused with a reason. */
#include "tests/fuzz/fuzz.h"

#include "worker/methods/params.h"

static void fuzz(bytes_t input)
{
    uint32_t backup = 0;
    bytes_t path = {0};
    const param_t params[] = {
        {"backup", &backup, PARAM_BACKUP, .required = true}, {"path", &path, PARAM_TEXT}, {0}};
    problem_t problem = {""};
    json_t *json = params_read(input, params, &problem);
    CHECK(json ? backup >= 1 && backup <= INT32_MAX && !bytes_hold(path, '\0') : *problem.text);
    json_destroy(&json);
}
