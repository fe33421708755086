/* An inquiry's work on one burp client.
 *
 * burp is asked which backups the client has before any row is given, and again after a wait. So a
 * backup that has been deleted is never in an answer. */
#pragma once

#include "worker/methods/needs.h"

typedef struct search search_t;

/* What a search reads from its inquiry, and what it changes there. */
typedef struct {
    const request_t *request;
    const inquiry_spec_t *spec;
    blob_t *rows;
    status_t status; /* a failure ends the whole inquiry */
    problem_t problem;
    size_t catalogued; /* backups that have been waited for */
    size_t expected;   /* those that later clients will need to be waited for */

    /* A wait of search_step has ended. The function may destroy the search. */
    void (*resume)(void *arg, nanos_t now);
    void *arg;
} search_context_t;

/* With `trusts_inventory`, burp is asked only if there is something to say. That saves a query for
 * each client without a match, at the price of the inventory's lag. */
search_t *search_new(search_context_t *context, const char *burp_client, bool trusts_inventory);
void search_destroy(search_t **search);

typedef enum { SEARCH_WORKING, SEARCH_CATALOGUING, SEARCH_ENDED } search_state_t;

/* Unless it has ended, `resume` is called later, and then it is to be stepped again. */
search_state_t search_step(search_t *search, nanos_t now);

/* The backups that it has yet to wait for. */
size_t search_backlog(const search_t *search);
