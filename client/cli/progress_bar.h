/* One line on standard error, if that is a terminal. A signal that ends the command erases it. */
#pragma once

#include <stdint.h>

/* The texts must be ASCII. */
void progress_bar_show(const char *label, int64_t done, int64_t total, const char *figures);

/* Call it before anything else is printed. */
void progress_bar_hide(void);
