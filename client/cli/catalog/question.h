/* One question to the catalog, put to one server or to several at once. It hands on the results as
 * they arrive, shows the workers' progress, and in the end says what the results leave out. */
#pragma once

#include "client/cli/catalog/missing.h"
#include "client/cli/target.h"

#define OPTIONS_FOR_CATALOG (OPTIONS_TO_ASK | WITH(NO_WAIT))

/* The row is valid only until it returns. */
typedef void result_fn(void *arg, const json_t *row);

typedef struct {
    int64_t done, total;  /* backups */
    int64_t seconds_left; /* -1 without an estimate */
} catalog_progress_t;

/* One server's part of the answer. */
typedef struct {
    char server[NAME_SIZE];
    uint64_t stream;             /* 0 once it has ended */
    catalog_progress_t progress; /* all 0 unless it is waiting for its worker */
    failure_t failure;
} question_part_t;

/* Start with the method set. A question about all clients has only a target's options and handle.
 */
typedef struct {
    const char *method;
    target_t target;
    failure_t failure; /* why it could not be asked at all */
    size_t result_count;

    char *params;
    size_t params_size;
    question_part_t *parts;
    size_t part_count;
    missing_t missing;
    bool is_abandoned; /* standard output has failed */
} question_t;

/* Begins the parameters for one server. Write each further member with a comma before it. */
MUST_CHECK FILE *question_begin_params(question_t *question);

/* Writes the member `path`, unless `path` is NULL. */
void question_write_folder(FILE *params, const char *path);

/* Closes `params` and sends them. */
void question_send(question_t *question, const char *server, FILE *params);

/* Gives `take` each result, until all the servers have ended. It holds one chunk at a time. */
void question_receive(question_t *question, result_fn *take, void *arg);

/* A result_fn that prints the row as a line of JSON. */
void question_print_json(void *unused, const json_t *row);

/* Whether nothing has failed, and nothing is missing. */
bool question_is_complete(const question_t *question);

/* Says on standard error what has failed or is missing, and clears the question. */
MUST_CHECK exit_code_t question_end(question_t *question);
