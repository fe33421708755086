/* The directory with a file for each burp client. It is used on the writer's thread, except that
 * catalog_dir_path may be called anywhere once it is open. */
#pragma once

#include "conf/settings.h"
#include "worker/catalog/catalog_file.h"

typedef struct {
    char *path, *burp_conf;
    char *draft; /* the path of a file until it is whole */
    char *origin;
    int lock;
} catalog_dir_t;

catalog_dir_t *catalog_dir_new(const settings_t *settings);
void catalog_dir_destroy(catalog_dir_t **dir);

typedef void catalog_found_fn(void *arg, const catalog_file_t *file);

/* Locks it, and calls `found` for each file. Those that are damaged, or were filled from a burp
 * server at another address, are deleted. */
MUST_CHECK bool catalog_dir_open(catalog_dir_t *dir, catalog_found_fn *found, void *arg,
                                 problem_t *problem);

MUST_CHECK char *catalog_dir_path(const catalog_dir_t *dir, bytes_t burp_client);

/* Makes dir->draft anew, and returns its descriptor or -1. */
MUST_CHECK int catalog_dir_create(catalog_dir_t *dir, problem_t *problem);
