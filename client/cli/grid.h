/* A table with aligned columns. Cells may hold any bytes: they are made printable. */
#pragma once

#include <stdio.h>

#include "base/runtime/json.h"

typedef struct grid grid_t;

/* Titles are comma-separated. One that starts with ">" heads a column that is aligned right. */
MUST_CHECK grid_t *grid_new(const char *titles);

/* Fills the next cell. A row ends with its last column. */
void grid_add(grid_t *grid, const char *text);

/* A JSON array of strings as one cell. */
void grid_add_list(grid_t *grid, const json_t *array);

/* Ends the row with text that runs across the remaining columns and widens none. */
void grid_add_rest(grid_t *grid, const char *text);

/* Each writes the grid and destroys it. */
void grid_write(grid_t **reference, FILE *out);
void grid_print(grid_t **reference);
