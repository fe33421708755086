/* Merges requests. A topic is one query for burp, with every request that waits for its reply.
 *
 * When a job starts it covers them all, and they leave the queue. A later request is covered too
 * if the job is young enough for it. A topic lasts while it has a request or a job. */
#pragma once

#include "worker/queue.h"

typedef struct topics topics_t;

typedef struct topic {
    bytes_t text; /* stored behind the struct */
    query_t query;
    request_list_t requests;
    job_t *newest; /* of its jobs, or NULL */
    size_t job_count;
} topic_t;

topics_t *topics_new(queue_t *queue);
void topics_destroy(topics_t **topics);

/* Makes a loose request wait for `query`, covered or in the queue. */
void topics_join(topics_t *topics, request_t *request, const query_t *query, lane_t lane,
                 bool again);

/* Takes a request from its topic and from the queue, as far as it is on them. */
void topics_leave(topics_t *topics, request_t *request);

/* Starts a job for the topic of a queued request, covering all who are in the queue for it. */
job_t *topics_start_job(topics_t *topics, request_t *request, nanos_t limit, nanos_t now);

/* Queues again the requests that the job covers. They still take its reply if it comes. */
void topics_uncover(topics_t *topics, job_t *job);

/* As topics_uncover, and then the job no longer has a topic. */
void topics_end_job(topics_t *topics, job_t *job);
