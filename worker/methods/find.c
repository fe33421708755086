/* find: a stream of the versions of the entries that match a pattern, in any burp client. */
#include "worker/catalog/versions.h"
#include "worker/methods/inquiry.h"

enum { GLOBS_MAX = 256 };

static void begin(reading_t *reading)
{
    const question_t *question = &reading->question;
    reading->pattern = must(pattern_new(question->text, question->ignores_case, &(problem_t){0}));
    catalog_file_read(reading->file, reading->file->summary.paths, &reading->cursor);
    reading->cursor.needed = pattern_trigrams(reading->pattern);
}

static bool step(reading_t *reading, FILE *out)
{
    if (!tree_next(&reading->cursor))
        return false;
    if (pattern_matches(reading->pattern, reading->cursor.entry.path))
        versions_print(out, reading);
    return true;
}

static bool check(const inquiry_spec_t *spec, problem_t *problem)
{
    size_t globs = 0;
    JSON_FOREACH(glob, spec->globs)
        if (++globs > GLOBS_MAX)
            return FAIL(problem, "the parameter clients takes up to %d globs", GLOBS_MAX);
    pattern_t *pattern = pattern_new(spec->question.text, false, problem);
    bool is_valid = pattern != NULL;
    pattern_destroy(&pattern);
    return is_valid;
}

static void start(request_t *request, nanos_t now)
{
    inquiry_spec_t *spec = inquiry_prepare(request, begin, step);
    spec->check = check;
    spec->spans_clients = true;
    const param_t params[] = {
        {"pattern", &spec->question.text, PARAM_TEXT, .required = true},
        {"ignore_case", &spec->question.ignores_case, PARAM_FLAG},
        {"since", &spec->since, PARAM_COUNT},
        {"clients", &spec->globs, PARAM_TEXTS},
        {"wait", &spec->waits, PARAM_FLAG},
        {0},
    };
    inquiry_start(request, params, now);
}

const handler_t method_find = INQUIRY_HANDLER(start);
