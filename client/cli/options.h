/* The command line. options.c declares each option once, for both parsing and help. */
#pragma once

#include <stdint.h>

#include "base/value.h"

typedef enum {
    OPTION_LOG,
    OPTION_RECURSIVE,
    OPTION_ROLE,
    OPTION_OUT,
    OPTION_ENDPOINT,
    OPTION_OWNER,
    OPTION_USER,
    OPTION_LISTEN,
    OPTION_PROBLEMS,
    OPTION_CLIENT,
    OPTION_ALLOW,
    OPTION_TO,
    OPTION_TAR,
    OPTION_FORCE,
    OPTION_ASK_PASSWORD,
    OPTION_PASSWORD_FILE,
    OPTION_IGNORE_CASE,
    OPTION_AGAINST,
    OPTION_DEPTH,
    OPTION_NO_WAIT,
    OPTION_SINCE,
    OPTION_TYPE,
    OPTION_FOLLOW,
    OPTION_CURSOR,
    OPTION_EXEC,
    OPTION_CSV,
    OPTION_HTML,
    OPTION_WARN,
    OPTION_CRIT,
    OPTION_ONLY,
    OPTION_LABEL,
    OPTION_EXCLUDE,
    OPTION_SERVER,
    OPTION_CREDS,
    OPTION_CONFIG,
    OPTION_MAX_AGE,
    OPTION_TIMEOUT,
    OPTION_JSON,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT
} option_t;

typedef uint64_t option_set_t;

#define WITH(option) ((option_set_t)1 << OPTION_##option)
#define OPTIONS_ALWAYS (WITH(CONFIG) | WITH(HELP) | WITH(VERSION))
#define OPTIONS_FOR_HEALTH (WITH(WARN) | WITH(CRIT) | WITH(ONLY) | WITH(LABEL) | WITH(EXCLUDE))
#define OPTIONS_TO_ASK (WITH(CREDS) | WITH(SERVER) | WITH(MAX_AGE) | WITH(TIMEOUT) | WITH(JSON))

typedef struct {
    /* NULL if not given, and "" for a flag. The values of a repeated option have commas between
     * them, or for --label newlines. */
    char *value[OPTION_COUNT];
    char **words; /* the arguments that are not options, then NULL; part of argv */
    size_t word_count;
} options_t;

/* Reorders argv. Even if it fails, `words` is complete and options_clear must be called. */
MUST_CHECK bool options_parse(options_t *options, int argc, char **argv, problem_t *problem);
void options_clear(options_t *options);

/* The name of an option that was given but is not in `allowed`, or NULL. */
const char *options_stray(const options_t *options, option_set_t allowed);

/* Without its dashes. */
const char *options_name(option_t option);

/* Removes and returns the first of a repeated option's values. */
bytes_t options_take_value(option_t option, bytes_t *values);

/* Leaves *value as it is if the option was not given. */
MUST_CHECK bool options_read_duration(const options_t *options, option_t option, nanos_t *value,
                                      problem_t *problem);

void options_print_help(option_set_t set);
