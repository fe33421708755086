#include "worker/topic.h"

#include "base/runtime/alloc.h"
#include "base/runtime/table.h"

struct topics {
    queue_t *queue;
    zhashx_t *by_text;
};

topics_t *topics_new(queue_t *queue)
{
    topics_t *topics = NEW(topics_t);
    topics->queue = queue;
    topics->by_text = table_by_bytes();
    return topics;
}

void topics_destroy(topics_t **topics)
{
    if (*topics)
        zhashx_destroy(&(*topics)->by_text);
    free(*topics);
    *topics = NULL;
}

static topic_t *find_or_add(topics_t *topics, const query_t *query)
{
    char buffer[QUERY_TEXT_SIZE];
    bytes_t text = query_format(query, buffer);
    topic_t *topic = zhashx_lookup(topics->by_text, &text);
    if (topic)
        return topic;
    topic = must(calloc(1, sizeof *topic + text.size));
    topic->text = (bytes_t){memcpy(topic + 1, text.data, text.size), text.size};
    topic->query = query_within(query, topic->text);
    TAILQ_INIT(&topic->requests);
    zhashx_insert(topics->by_text, &topic->text, topic);
    return topic;
}

static void drop_if_unused(topics_t *topics, topic_t *topic)
{
    if (TAILQ_EMPTY(&topic->requests) && topic->job_count == 0) {
        zhashx_delete(topics->by_text, &topic->text);
        free(topic);
    }
}

static void cover(request_t *request, const job_t *job)
{
    request->state = REQUEST_COVERED;
    request->cover = job;
}

void topics_join(topics_t *topics, request_t *request, const query_t *query, lane_t lane,
                 bool again)
{
    topic_t *topic = request->topic = find_or_add(topics, query);
    request->lane = lane;
    TAILQ_INSERT_TAIL(&topic->requests, request, in_topic);
    const job_t *job = topic->newest;
    if (job && !job->hedged && job->asked_at >= request->not_before)
        cover(request, job);
    else
        queue_push(topics->queue, request, again);
}

void topics_leave(topics_t *topics, request_t *request)
{
    if (request->state == REQUEST_QUEUED)
        queue_remove(topics->queue, request);
    if (!request->topic)
        return;
    TAILQ_REMOVE(&request->topic->requests, request, in_topic);
    drop_if_unused(topics, request->topic);
    request->topic = NULL;
    request->cover = NULL;
    request->state = REQUEST_LOOSE;
}

job_t *topics_start_job(topics_t *topics, request_t *request, nanos_t limit, nanos_t now)
{
    topic_t *topic = request->topic;
    job_t *job = topic->newest = job_new(topic, request->lane, limit, now);
    topic->job_count++;
    TAILQ_FOREACH(request, &topic->requests, in_topic) {
        if (request->state == REQUEST_QUEUED) {
            queue_remove(topics->queue, request);
            cover(request, job);
        }
    }
    return job;
}

void topics_uncover(topics_t *topics, job_t *job)
{
    job->hedged = true;
    request_t *request;
    TAILQ_FOREACH(request, &job->topic->requests, in_topic) {
        if (request->cover == job) {
            request->cover = NULL;
            queue_push(topics->queue, request, true);
        }
    }
}

void topics_end_job(topics_t *topics, job_t *job)
{
    topic_t *topic = job->topic;
    if (!topic)
        return;
    topics_uncover(topics, job);
    job->topic = NULL;
    if (topic->newest == job)
        topic->newest = NULL;
    topic->job_count--;
    drop_if_unused(topics, topic);
}
