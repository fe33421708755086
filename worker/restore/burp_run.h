/* Runs `burp -a r` or `burp -a v` to its end, outside the pool. It blocks, so it is for a thread.
 */
#pragma once

#include "base/bytes.h"
#include "base/clock.h"
#include "base/macros.h"
#include "base/problem.h"
#include "proto/status.h"
#include "worker/restore/selection.h"

#define WRONG_PASSWORD "If the backup is encrypted, its password is missing or wrong"

typedef struct {
    const char *burpbin, *bconfcli;
    const char *password; /* or "" */
    nanos_t silence;      /* for which burp waits for its server */
    const char *burp_client;
    uint32_t backup;
    const char *directory; /* to restore into. With NULL, it verifies */

    /* burp is given these paths as a regex if they fit into one. If not, it gets a list of the
     * items that `is_listed` takes. Its server has one file for a client's lists, so two runs can
     * get each other's. */
    char *const *paths;
    size_t path_count;
    const selection_t *selection;
    bool (*is_listed)(const item_t *item);
    bool has_list; /* set by the run */

    /* Gets each line that burp prints. */
    void (*take_line)(void *arg, bytes_t line);
    void *line_arg;

    /* Is called several times a second, with the bytes that burp has written. A failure stops burp.
     */
    status_t (*check)(void *arg, int64_t written, problem_t *problem);
    void *check_arg;
} burp_run_t;

/* STATUS_OK means only that burp got to the end. It may have warned of any number of files. */
MUST_CHECK status_t burp_run(burp_run_t *run, problem_t *problem);
