/* Answers one question from one client's file, on the reader's thread.
 *
 * It works in slices of about 10 ms, and each is asked for separately. So questions take turns, and
 * one whose caller has gone or does not read costs nothing more. */
#pragma once

#include "base/runtime/thread.h"
#include "worker/catalog/catalog_file.h"
#include "worker/catalog/pattern.h"

typedef struct reading reading_t;

typedef struct {
    /* On the thread. `begin` places the cursor, and `step` prints the rows of about one entry and
     * returns whether more may follow. */
    void (*begin)(reading_t *reading);
    bool (*step)(reading_t *reading, FILE *out);

    bytes_t text; /* the pattern, or the path */
    bool ignores_case;
    uint32_t backups[2]; /* the numbers of those that it is about, or 0 */
    int64_t depth;
} question_t;

typedef enum {
    SLICE_MORE,
    SLICE_LAST,
    SLICE_NO_SUCH_PATH,
    SLICE_DAMAGED,    /* this and the next come without rows */
    SLICE_UNREADABLE, /* for now */
} slice_outcome_t;

typedef struct {
    slice_outcome_t outcome;
    blob_t *rows;
    problem_t problem; /* for SLICE_UNREADABLE */
} slice_t;

/* It may destroy the reading, and the slice with it. */
typedef void slice_fn(void *arg, const slice_t *slice, nanos_t now);

struct reading {
    task_t task;

    /* For the question's functions. */
    question_t question;
    bytes_t path; /* the question's text, as the catalog has paths */
    char *server, *burp_client;
    catalog_file_t *file;
    uint32_t *numbers; /* for each slot: its backup's number if that is asked about, or else 0 */
    uint32_t slots[2]; /* of question.backups */
    tree_cursor_t cursor;
    pattern_t *pattern;
    bool lacks_path; /* if it is still set at the end, no backup in question has the path */

    char *file_path, *text;
    backup_set_t backups;
    thread_t *thread;
    slice_fn *done;
    void *arg;
    bool is_on_thread;
    slice_t slice;
};

typedef struct {
    const question_t *question;
    const char *server;
    bytes_t burp_client;
    const backup_set_t *backups; /* to answer about. The file must have them all */
    slice_fn *done;
    void *arg;
} reading_spec_t;

/* Takes `file_path`, and copies the rest. */
reading_t *reading_new(const reading_spec_t *spec, char *file_path, thread_t *thread);

/* Safe at any time: `done` is not called afterwards. */
void reading_destroy(reading_t **reading);

/* Asks for the next slice. */
void reading_continue(reading_t *reading);
