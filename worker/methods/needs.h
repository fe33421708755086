/* The backups of one burp client that a question needs, and why any of them is left out. */
#pragma once

#include "worker/methods/inquiry.h"

typedef struct {
    unsigned demands;
    char *reason; /* why it is not waited for, or NULL */
} need_t;

/* Set the first two members. */
typedef struct {
    catalog_t *catalog;
    bytes_t burp_client;
    backup_set_t backups;
    need_t *items; /* one for each of those */
} needs_t;

void needs_clear(needs_t *needs);

/* Chooses among the backups that burp lists, and keeps what it knew of each. Returns the number of
 * one that the question names and burp doesn't list, or 0. */
uint32_t needs_choose(needs_t *needs, const inquiry_spec_t *spec, const backup_set_t *listed);

/* How many the catalog lacks, and might still add. */
size_t needs_count_lacking(const needs_t *needs);

/* Sets *key to the newest of those, for the caller to demand. False if none is left, and then each
 * that the catalog lacks has a reason. Without `waits`, they are left to the background. */
bool needs_next(needs_t *needs, bool waits, backup_key_t *key, nanos_t now);

/* Those that have no reason to be left out, for the caller to clear. */
MUST_CHECK backup_set_t needs_met(const needs_t *needs);

/* Leaves out all that have no reason yet. */
void needs_give_up(needs_t *needs, const char *reason);

/* A `missing` row for each reason. */
void needs_print_missing(FILE *out, const needs_t *needs);

/* One for a client whose backups are not known. */
void needs_print_unknown(FILE *out, const needs_t *needs, const char *reason);
