/* Prints a backup's entries, as rows of a table or as JSON. Unlike a grid it keeps no rows, so the
 * columns' widths must be known first. */
#pragma once

#include "base/runtime/human.h"
#include "client/cli/scan.h"

/* As ls -l prints it. */
human_t listing_mode(int64_t mode);

typedef struct {
    int mode, owner, size, date;
} listing_widths_t;

/* Each column is as wide as its title. */
listing_widths_t listing_narrowest(void);

/* Wide enough for any size, and for ids of five digits. A longer cell shifts only its own row. */
listing_widths_t listing_fixed(void);

void listing_widen(listing_widths_t *widths, const entry_t *entry);

void listing_print_titles(const listing_widths_t *widths, const char *last_title);
void listing_print_row(const listing_widths_t *widths, const entry_t *entry);

/* An object, with the entry's name under `name_key`. */
void listing_print_json(const entry_t *entry, const char *name_key);
