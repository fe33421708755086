/* One line on standard error while a worker catalogues, if that is a terminal. A signal that ends
 * the command erases it first. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t done, total;  /* backups */
    int64_t seconds_left; /* -1 without an estimate */
} catalog_progress_t;

void progress_bar_show(catalog_progress_t progress);

/* Call it before anything else is printed. */
void progress_bar_hide(void);
