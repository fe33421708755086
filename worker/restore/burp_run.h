/* Runs `burp -a r` or `burp -a v` to its end, outside the pool. It blocks, so it is for a thread.
 */
#pragma once

#include "base/bytes.h"
#include "base/clock.h"
#include "base/macros.h"
#include "base/problem.h"
#include "proto/status.h"

typedef struct {
    const char *burpbin, *bconfcli;
    const char *password; /* or "" */
    nanos_t silence;      /* for which burp waits for its server */
    const char *burp_client;
    uint32_t backup;
    const char *directory; /* to restore into. With NULL, it verifies */
    const char *regex;     /* or NULL */
    bytes_t list;          /* in the form of burp's restore_list, or empty */

    /* Gets each line that burp prints. */
    void (*take_line)(void *arg, bytes_t line);

    /* Is called several times a second, with the bytes that burp has written. A failure stops burp.
     */
    status_t (*check)(void *arg, int64_t written, problem_t *problem);
    void *arg;
} burp_run_t;

/* STATUS_OK means only that burp got to the end. It may have warned of any number of files. */
MUST_CHECK status_t burp_run(const burp_run_t *run, problem_t *problem);
