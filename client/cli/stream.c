#include "client/cli/stream.h"

/* The next chunk or the end, or NULL if the reader of standard output has gone. */
static burpmq_reply_t *await_reply(burpmq_t *mq, uint64_t id)
{
    burpmq_reply_t *reply;
    while (!(reply = burpmq_stream_read(mq, id, 0)) && output_wait(burpmq_fd(mq), NEVER))
        ;
    return reply;
}

exit_code_t stream_print(const target_t *target, uint64_t id, chunk_fn *print, void *arg)
{
    burpmq_reply_t *reply;
    while (burpmq_reply_is_chunk(reply = await_reply(target->mq, id))) {
        bool valid = print(arg, (bytes_t){burpmq_reply_data(reply), burpmq_reply_size(reply)});
        burpmq_reply_destroy(&reply);
        if (!output_flush())
            return CODE_NO_ANSWER;
        if (!valid)
            return output_failure(target->options,
                                  &(failure_t){BURPMQ_BURP_ERROR, {"the reply is not JSON"}});
    }
    if (!reply)
        return CODE_NO_ANSWER;
    failure_t failure = {burpmq_reply_status(reply)};
    problem_set(&failure.problem, "%s", burpmq_reply_message(reply));
    burpmq_reply_destroy(&reply);
    return failure.status == BURPMQ_OK ? CODE_DONE : target_report(target, &failure);
}
