/* history: a stream of the versions of one path. */
#include "worker/catalog/versions.h"
#include "worker/methods/inquiry.h"

static void begin(reading_t *reading)
{
    catalog_file_read(reading->file, reading->file->summary.paths, &reading->cursor);
}

static bool step(reading_t *reading, FILE *out)
{
    if (tree_find(&reading->cursor, reading->path))
        versions_print(out, reading);
    return false;
}

static void start(request_t *request, nanos_t now)
{
    inquiry_spec_t *spec = inquiry_prepare(request, begin, step);
    const param_t params[] = {
        {"path", &spec->question.text, PARAM_TEXT, .required = true},
        {"wait", &spec->waits, PARAM_FLAG},
        {0},
    };
    inquiry_start(request, params, now);
}

const handler_t method_history = INQUIRY_HANDLER(start);
