/* The sections [Health] and [Health NAME], as the file has them. conf/health.h applies them. */
#pragma once

#include <stdint.h>

#include "base/ini.h"

typedef struct {
    char *name; /* a group's, in lower case; "" for [Health] */
    int line;
    int64_t warn, crit; /* seconds, or -1 if not set */
    int64_t shrink;     /* percent, or -1 if not set */
    bool ignore;
    char *clients, *label; /* a group has one of these, and the other is NULL */
} health_section_t;

typedef struct {
    health_section_t *items; /* in the file's order */
    size_t count;
} health_sections_t;

bool is_health_section(const char *section);

/* The section in which a setting of this name belongs, as a user would type it, or NULL. */
const char *health_section_for(const char *name);

/* Reads all such sections of the file, and passes over names that it doesn't know. */
MUST_CHECK bool health_sections_read(health_sections_t *sections, const ini_t *ini,
                                     problem_t *problem);
void health_sections_write(const health_sections_t *sections, FILE *out);
MUST_CHECK health_sections_t health_sections_copy(const health_sections_t *sections);
void health_sections_clear(health_sections_t *sections);
