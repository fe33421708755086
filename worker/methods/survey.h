/* Waits, on a request's behalf, until the inventory can answer it. */
#pragma once

#include "worker/methods/methods.h"

/* Each includes the one before. */
typedef enum {
    SURVEY_LOADED,  /* the store has been read */
    SURVEY_LISTED,  /* the list of clients is as recent as the request wants */
    SURVEY_SETTLED, /* the request's burp client is settled, or without one, every client */
    SURVEY_TRIED,   /* the same, but it is no failure if burp is down or lacks the client */
} survey_goal_t;

typedef void survey_fn(request_t *request, nanos_t now);

/* Its owner embeds it. The members are private, but for `began_at`. */
typedef struct {
    request_t *request;
    survey_goal_t goal;
    survey_fn *done;
    nanos_t began_at; /* to settle. A record that has been unsettled since then was waited for in
                         vain */
    waiter_t *waiter;
    wakeup_t wakeup;
    alarm_t alarm;
} survey_t;

/* Calls `done`, perhaps at once, or else fails the request. It does not wait for records to settle
 * beyond survey_time_limit. */
void survey_start(survey_t *survey, request_t *request, survey_goal_t goal, survey_fn *done,
                  nanos_t now);

/* Does nothing to a survey that is over, or all zeroes. */
void survey_cancel(survey_t *survey);

/* For explain_delay. */
const char *survey_explain(const request_t *request);

/* When to answer with what is known, so that the answer still arrives by the deadline. */
static inline nanos_t survey_time_limit(const request_t *request)
{
    return request->arrived_at + request->timeout / 5 * 4;
}
