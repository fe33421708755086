/* Reads a call's parameters strictly, against the list of those that its method takes. */
#pragma once

#include "base/problem.h"
#include "base/runtime/json.h"

typedef enum {
    PARAM_BACKUP, /* a backup's number, read into a uint32_t */
    PARAM_COUNT,  /* a whole number from 0, read into an int64_t */
    PARAM_FLAG,   /* true or false, read into a bool */
    PARAM_TEXT,   /* bytes without a NUL, read into a bytes_t */
    PARAM_TEXTS,  /* a list of those, read into a const json_t * */
} param_kind_t;

typedef struct {
    const char *name; /* NULL ends a list */
    void *value;      /* left as it is if the parameter is absent or null */
    param_kind_t kind;
    bool required;
} param_t;

/* Returns what the values point into, for the caller to destroy. NULL on failure. */
MUST_CHECK json_t *params_read(bytes_t text, const param_t *params, problem_t *problem);

/* As params_read, where no parameter is a text. */
MUST_CHECK bool params_check(bytes_t text, const param_t *params, problem_t *problem);

/* For a method that takes no parameters. */
MUST_CHECK bool params_check_none(bytes_t text, problem_t *problem);
