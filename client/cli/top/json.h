/* One frame of top, as JSON on standard output. */
#pragma once

#include "client/cli/top/watch.h"

void top_print_json(const top_watch_t *watch);
