/* With --follow: keeps a stream open to every server, looks for new ones, and notices outages. */
#pragma once

#include "client/cli/events/sink.h"

/* Returns only when trying again would not help. SIGTERM and SIGINT end the process with 0. */
MUST_CHECK exit_code_t events_follow(sink_t *sink, const options_t *options, burpmq_t *mq);
