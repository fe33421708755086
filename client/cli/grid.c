#include "client/cli/grid.h"

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"

enum { COLUMNS_MAX = 16, GAP = 2 };

typedef struct {
    char *text;
    bool is_rest;
} cell_t;

struct grid {
    struct {
        size_t width;
        bool right;
    } columns[COLUMNS_MAX];
    size_t column_count;
    size_t next_column;
    cell_t *cells;
    size_t cell_count;
};

static void add(grid_t *grid, bytes_t bytes, bool is_rest)
{
    char *text = text_printable(bytes);
    grid->cells = must_grow(grid->cells, grid->cell_count, sizeof *grid->cells);
    grid->cells[grid->cell_count++] = (cell_t){text, is_rest};
    size_t column = grid->next_column;
    if (!is_rest)
        grid->columns[column].width = MAX(grid->columns[column].width, text_width(text));
    grid->next_column = is_rest || column + 1 == grid->column_count ? 0 : column + 1;
}

grid_t *grid_new(const char *titles)
{
    grid_t *grid = NEW(grid_t);
    for (bytes_t rest = bytes_of(titles); rest.size && grid->next_column < COLUMNS_MAX;) {
        bytes_t title = bytes_take_item(&rest);
        grid->columns[grid->next_column].right = bytes_skip(&title, ">");
        add(grid, title, false);
    }
    grid->column_count = grid->cell_count;
    grid->next_column = 0;
    return grid;
}

void grid_add(grid_t *grid, const char *text)
{
    add(grid, bytes_of(text), false);
}

void grid_add_list(grid_t *grid, const json_t *array)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    JSON_FOREACH(item, array)
        fprintf(out, "%s%s", item->value.data, item->next ? "," : "");
    fclose(out);
    grid_add(grid, text);
    free(text);
}

void grid_add_rest(grid_t *grid, const char *text)
{
    add(grid, bytes_of(text), true);
}

void grid_write(grid_t **reference, FILE *out)
{
    grid_t *grid = *reference;
    size_t column = 0;
    size_t owed = 0; /* spaces wait for the next text, so that no line ends in them */
    for (size_t i = 0; i < grid->cell_count; i++) {
        cell_t cell = grid->cells[i];
        size_t padding = cell.is_rest ? 0 : grid->columns[column].width - text_width(cell.text);
        bool right = grid->columns[column].right;
        owed += right ? padding : 0;
        if (*cell.text) {
            fprintf(out, "%*s%s", (int)owed, "", cell.text);
            owed = 0;
        }
        owed += GAP + (right ? 0 : padding);
        if (cell.is_rest || ++column == grid->column_count) {
            fputc('\n', out);
            column = owed = 0;
        }
        free(cell.text);
    }
    free(grid->cells);
    free(grid);
    *reference = NULL;
}

void grid_print(grid_t **reference)
{
    grid_write(reference, stdout);
}
