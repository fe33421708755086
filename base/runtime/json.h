/* A JSON tree, built with yajl. Unlike yajl's own, it takes strings that aren't UTF-8, as burp's
 * are, and knows where each object and array lies in the text.
 *
 * Every accessor takes NULL or a value of another type, so only a path's end needs checking. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/bytes.h"
#include "base/macros.h"

typedef enum {
    JSON_NULL,
    JSON_BOOLEAN,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
} json_type_t;

typedef struct json json_t;
struct json {
    json_type_t type;
    bytes_t key;   /* its name in the object above, ended by NUL */
    bytes_t value; /* a string decoded, or a number or boolean as written, ended by NUL */
    bytes_t span;  /* an array or object with its brackets, in the text that was parsed */
    json_t *parent, *first, *last, *next;
};

#define JSON_FOREACH(item, container) \
    for (const json_t *item = json_first(container); (item); (item) = (item)->next)

/* NULL unless `text` is one JSON value. */
MUST_CHECK json_t *json_parse(bytes_t text);
void json_destroy(json_t **json);

const json_t *json_first(const json_t *container);
const json_t *json_get(const json_t *object, const char *key);

/* A member's value, or else "" or 0. */
const char *json_text(const json_t *object, const char *key);
int64_t json_integer(const json_t *object, const char *key);

/* Whether the member is an array with this string in it. */
bool json_lists(const json_t *object, const char *key, const char *wanted);

/* Writes a string as burp does, for json_parse to read back. Bytes that aren't UTF-8 are left as
 * they are, so the result is for programs. For a terminal, use text_write_json. */
void json_write_string(FILE *out, bytes_t string);

/* Writes a comma and a member of an object. A negative figure is unknown, and is null. */
void json_write_figure(FILE *out, const char *name, int64_t figure);
