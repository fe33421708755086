/* Without --follow: reads every server's journal to its end, and merges them by time. */
#pragma once

#include "client/cli/events/sink.h"

MUST_CHECK exit_code_t events_merge(sink_t *sink, const options_t *options, burpmq_t *mq);
