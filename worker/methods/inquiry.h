/* What find, history, diff and du share: a question to the catalog, as a stream.
 *
 * An inquiry takes the burp clients in turn. For each, it learns which backups there are, waits for
 * those that the catalog lacks, passes on the rows, and says which backups they leave out. */
#pragma once

#include "worker/methods/params.h"
#include "worker/methods/survey.h"

typedef struct inquiry_spec inquiry_spec_t;
struct inquiry_spec {
    question_t question;
    bool waits;
    int64_t since;
    bool spans_clients;  /* if the request names none */
    const json_t *globs; /* that choose among them, or NULL */

    /* Of the parameters, once they have been read. May be NULL. */
    bool (*check)(const inquiry_spec_t *spec, problem_t *problem);
};

typedef struct {
    inquiry_spec_t spec;
    json_t *params; /* what the spec points into */
    survey_t survey;
} inquiry_call_t;

/* Returns the spec, with its defaults, for the method's parameters to be read into. */
inquiry_spec_t *inquiry_prepare(request_t *request, void (*begin)(reading_t *),
                                bool (*step)(reading_t *, FILE *));
void inquiry_start(request_t *request, const param_t *params, nanos_t now);
void inquiry_stop(request_t *request);

#define INQUIRY_HANDLER(start)                                      \
    {                                                               \
        sizeof(inquiry_call_t), start, inquiry_stop, survey_explain \
    }
