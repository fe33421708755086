/* Where the gateway listens. */
#pragma once

#include "conf/settings.h"

enum { LISTENERS_MAX = 8 };

typedef struct {
    int fds[LISTENERS_MAX];
    size_t count;
} listeners_t;

/* Checks that `bind` names addresses, and that the password is fit for them. */
MUST_CHECK bool listeners_check(const settings_t *settings, problem_t *problem);

/* One non-blocking socket for each of those addresses. */
MUST_CHECK bool listeners_open(listeners_t *listeners, const settings_t *settings,
                               problem_t *problem);
void listeners_close(listeners_t *listeners);
