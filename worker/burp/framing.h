/* Cuts a child's output into replies and remarks, as it arrives and in constant memory.
 *
 *     { "logline": "..." }           a remark, anywhere
 *     {"response-start":"QUERY"}
 *     one line of JSON               the body, which can be hundreds of megabytes
 *     {"response-end":"QUERY"}
 *
 * Outside a reply, any other line is a remark too. Inside, it is more of the body, which then
 * fails its check. */
#pragma once

#include "base/bytes.h"

typedef enum {
    FRAMING_MORE, /* the input is used up */
    FRAMING_REMARK,
    FRAMING_BEGIN,
    FRAMING_BODY,
    FRAMING_END,
} framing_event_t;

/* All zeroes is the start of a child's output. */
typedef struct {
    enum { LINE_UNKNOWN, LINE_REMARK, LINE_BEGIN, LINE_BODY, LINE_END } kind;
    bool in_reply;
    size_t size;
    char line[512]; /* the start of this line; a longer remark is cut */
} framing_t;

/* Consumes *input up to the next event. For a remark or a piece of the body it sets *part, which
 * lasts until the next call. */
framing_event_t framing_next(framing_t *framing, bytes_t *input, bytes_t *part);
