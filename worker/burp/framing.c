#include "worker/burp/framing.h"

#include "base/macros.h"

#define BEGIN_MARK "{\"response-start\""
#define END_MARK "{\"response-end\""
#define LOG_MARK "{ \"logline\": \""

enum { TELLING_SIZE = sizeof BEGIN_MARK - 1 }; /* enough of a line to know its kind */

static bytes_t line_of(const framing_t *framing)
{
    return (bytes_t){framing->line, framing->size};
}

/* Moves input up to a newline into the line, until that has `size` bytes. */
static void keep(framing_t *framing, bytes_t *input, size_t size)
{
    while (framing->size < size && input->size && input->data[0] != '\n') {
        framing->line[framing->size++] = input->data[0];
        *input = bytes_after(*input, 1);
    }
}

static void classify(framing_t *framing)
{
    bytes_t line = line_of(framing);
    if (!framing->in_reply)
        framing->kind = bytes_start_with(line, BEGIN_MARK) ? LINE_BEGIN : LINE_REMARK;
    else if (bytes_start_with(line, END_MARK))
        framing->kind = LINE_END;
    else
        framing->kind = bytes_start_with(line, LOG_MARK) ? LINE_REMARK : LINE_BODY;
}

/* A logline isn't always valid JSON, so it is unwrapped as text. Its newline has become a dot. */
static bytes_t unwrap(bytes_t line)
{
    if (bytes_skip(&line, LOG_MARK) && line.size >= 3 &&
        bytes_are(bytes_after(line, line.size - 3), "\" }"))
        line.size -= 3;
    while (line.size && strchr(".\r ", line.data[line.size - 1]))
        line.size--;
    return line;
}

static framing_event_t end_line(framing_t *framing, bytes_t *part)
{
    framing_event_t event = framing->kind == LINE_BEGIN    ? FRAMING_BEGIN
                            : framing->kind == LINE_END    ? FRAMING_END
                            : framing->kind == LINE_REMARK ? FRAMING_REMARK
                                                           : FRAMING_MORE;
    *part = unwrap(line_of(framing));
    if (event == FRAMING_BEGIN || event == FRAMING_END)
        framing->in_reply = event == FRAMING_BEGIN;
    framing->kind = LINE_UNKNOWN;
    framing->size = 0;
    return event;
}

framing_event_t framing_next(framing_t *framing, bytes_t *input, bytes_t *part)
{
    while (input->size) {
        if (framing->kind == LINE_UNKNOWN) {
            keep(framing, input, TELLING_SIZE);
            if (!input->size)
                break;
            classify(framing);
            *part = line_of(framing);
        } else {
            if (framing->kind != LINE_BODY)
                keep(framing, input, sizeof framing->line);
            *part = bytes_take_until(input, '\n');
            if ((framing->kind != LINE_BODY || !part->size) && bytes_skip(input, "\n")) {
                framing_event_t event = end_line(framing, part);
                if (event != FRAMING_MORE)
                    return event;
            }
        }
        if (framing->kind == LINE_BODY && part->size)
            return FRAMING_BODY;
    }
    return FRAMING_MORE;
}
