/* Writes Prometheus's text format, version 0.0.4. A label's value may hold any bytes. */
#pragma once

#include <stdint.h>

#include "base/runtime/json.h"

/* The series of one metric for one server, or for one of its clients. */
typedef struct {
    FILE *out;
    const char *metric;
    const char *server;
    const char *client; /* or NULL */
} series_t;

/* Writes the lines that come before a metric's samples. Set the result's server and client. */
series_t page_begin(FILE *out, const char *metric, const char *type, const char *help);

/* A negative value is unknown, and has no sample. */
void page_integer(series_t series, int64_t value);
void page_decimal(series_t series, double value, int decimals);

/* A sample of 0 or 1, with one more label. */
void page_flag(series_t series, const char *key, const char *text, bool value);

/* A sample of 1, with a label that holds an array's strings as ",first,second,". */
void page_list(series_t series, const char *key, const json_t *array);
