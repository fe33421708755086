/* The worker's methods. Each row of proto/method.h has a file here that defines its handler. */
#pragma once

#include "worker/burp/pool.h"
#include "worker/cache/lookup.h"
#include "worker/catalog/catalog.h"
#include "worker/common/printout.h"
#include "worker/inventory/inventory.h"
#include "worker/restore/restorer.h"
#include "worker/session/request.h"

/* What methods work with. A request carries it. */
typedef struct backend {
    sources_t sources;
    pool_t *pool;
    inventory_t *inventory;
    catalog_t *catalog;
    restorer_t *restorer;
} backend_t;

#define X(name, ...) extern const handler_t method_##name;
METHODS(X)
#undef X

/* Starts a lookup on the request's behalf, which `done` gets as its `arg`. */
void method_look_up(request_t *request, lookup_t *lookup, lookup_spec_t spec, nanos_t now);

/* For explain_delay, in a method that waits for that lookup. */
const char *method_explain_lookup(const request_t *request, const lookup_t *lookup);

/* Closes the printout, and answers with it. */
void method_answer(request_t *request, printout_t *reply, nanos_t asked_at, nanos_t now);

#define READING_DISK "while the worker was reading its data_dir"
#define WARMING_UP "while burp's monitors were still warming up"
