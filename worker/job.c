#include "worker/job.h"

#include "base/runtime/alloc.h"
#include "base/runtime/json.h"

job_t *job_new(struct topic *topic, lane_t lane, nanos_t limit, nanos_t now)
{
    job_t *job = NEW(job_t);
    *job = (job_t){.topic = topic, .lane = lane, .asked_at = now, .overdue_at = now + limit};
    job->reply = blob_new();
    job->checker = must(yajl_alloc(NULL, NULL, NULL));
    yajl_config(job->checker, yajl_dont_validate_strings, 1);
    return job;
}

void job_destroy(job_t **job)
{
    if (!*job)
        return;
    blob_release(&(*job)->reply);
    yajl_free((*job)->checker);
    free(*job);
    *job = NULL;
}

bool job_feed(job_t *job, bytes_t part)
{
    if (!job->reply || job->invalid)
        return true;
    job->invalid =
        yajl_parse(job->checker, (const unsigned char *)part.data, part.size) != yajl_status_ok;
    return blob_append(job->reply, part);
}

void job_discard(job_t *job)
{
    blob_release(&job->reply);
}

static status_t read_warning(bytes_t reply, problem_t *problem)
{
    json_t *json = json_parse(reply);
    bytes_t warning = bytes_of(json_text(json, "warning"));
    bool absent =
        bytes_start_with(warning, JOB_NO_SUCH_CLIENT) || bytes_are(warning, "Backup not found");
    problem_set(problem, "%.*s", BYTES_ARGS(warning));
    json_destroy(&json);
    return absent ? STATUS_NOT_FOUND : STATUS_BURP_ERROR;
}

status_t job_conclude(job_t *job, problem_t *problem)
{
    blob_trim(job->reply);
    bytes_t reply = blob_bytes(job->reply);
    job->invalid |=
        yajl_complete_parse(job->checker) != yajl_status_ok || !bytes_start_with(reply, "{");
    if (job->invalid) {
        problem_set(problem, "burp's reply is not valid JSON. This backup's manifest or log is "
                             "probably corrupt or unreadable: see the burp server's log");
        return STATUS_BURP_ERROR;
    }
    return bytes_start_with(reply, "{\"warning\"") ? read_warning(reply, problem) : STATUS_OK;
}
