/* The commands' output and exit codes. Whatever comes from burp, a broker or the user goes through
 * here or through a grid, so that none of it can drive the terminal. */
#pragma once

#include "base/bytes.h"
#include "base/clock.h"
#include "client/cli/options.h"
#include "client/lib/burpmq.h"

/* If several requests fail, the command exits with the highest of their codes. */
typedef enum {
    CODE_DONE,
    CODE_NOT_FOUND,
    CODE_BAD_USAGE,
    CODE_NO_ANSWER,
    CODE_DENIED,
    CODE_BACKUP_FAILED,
} exit_code_t;

typedef struct {
    burpmq_status_t status;
    problem_t problem;
} failure_t;

/* Sets the status and the message, and is false. */
#define FAIL_AS(failure, why, ...) \
    ((failure)->status = (why), FAIL(&(failure)->problem, __VA_ARGS__))

exit_code_t exit_code_of(burpmq_status_t status);

/* One line on standard error. */
PRINTF_LIKE(1) void output_note(const char *format, ...);

/* Reports a failure on standard error, and under --json on standard output too. Returns the exit
 * code for it. */
MUST_CHECK exit_code_t output_failure(const options_t *options, const failure_t *failure);

/* The members "error":"STATUS","message":"..." */
void output_error_members(burpmq_status_t status, const char *message);

/* Each prints a comma and a member of a JSON object. A figure below 0 is unknown, and is null. */
void output_member(const char *key, const char *text);
void output_figure(const char *key, int64_t figure);

/* A JSON string. */
void output_string(bytes_t bytes);

/* Compact JSON as it is, except that what isn't printable UTF-8 is escaped. */
void output_json(bytes_t json);
void output_json_to(FILE *file, bytes_t json);

/* Printable text, with its tabs. */
void output_text(bytes_t bytes);

/* Printable text, in which even a tab is spelled out. */
void output_name_to(FILE *file, const char *name);

/* False if anything could not be written. The first such call says why. */
MUST_CHECK bool output_flush(void);

/* Waits until `fd`, which may be -1, is readable, or until a moment. False, having said so, as soon
 * as the reader of standard output has gone: the next write may be hours away. */
MUST_CHECK bool output_wait(int fd, nanos_t until);
