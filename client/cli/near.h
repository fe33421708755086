/* The name that a user most likely meant, out of those that exist. */
#pragma once

#include "base/problem.h"

enum { NEAR_NAME_SIZE = 340 }; /* for SERVER/CLIENT */

/* Start with `typed` set. */
typedef struct {
    const char *typed;
    char best[NEAR_NAME_SIZE]; /* "" while no name is near */
    size_t distance;
} near_t;

/* Compares a name with what was typed. If it is suggested, it has `prefix` before it. */
void near_offer(near_t *near, const char *prefix, const char *name);

/* Adds "Did you mean NAME?" to the sentence, if a name is near. Returns whether one is. */
bool near_suggest(const near_t *near, problem_t *problem);
