#include "client/cli/catalog/usage.h"

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "client/cli/catalog/row.h"
#include "client/cli/grid.h"
#include "client/cli/output.h"

#define GAIN "█"
#define LOSS "░"

enum { BAR_WIDTH = 20 };

static void append(usage_t *usage, usage_row_t row)
{
    usage->rows = must_grow(usage->rows, usage->count, sizeof *usage->rows);
    usage->rows[usage->count++] = row;
}

void usage_add(void *arg, const json_t *row)
{
    usage_t *usage = arg;
    append(usage, (usage_row_t){
                      .path = must_copy(bytes_of(json_text(row, "path"))),
                      .json = usage->is_json ? must_copy(row->span) : NULL,
                      .bytes = MAX(json_integer(row, "bytes"), 0),
                      .files = MAX(json_integer(row, "files"), 0),
                      .growth = MAX(json_integer(row, "growth"), -INT64_MAX),
                  });
}

static bool is_below(const char *path, const char *folder)
{
    bytes_t rest = bytes_of(path);
    return bytes_skip(&rest, folder) && (!*file_base_name(folder) || bytes_start_with(rest, "/"));
}

/* Adds a row for the files that are in no folder below the total's, or a large one among them would
 * go unexplained. The rows must be in the worker's order: a folder after those in it. */
static void add_loose_files(usage_t *usage, const usage_row_t *total)
{
    usage_row_t loose = {.bytes = total->bytes, .files = total->files, .growth = total->growth};
    const char *outer = NULL;
    for (size_t i = usage->count; i-- > 0;) {
        const usage_row_t *row = &usage->rows[i];
        if (outer && is_below(row->path, outer))
            continue;
        outer = row->path;
        loose.bytes = catalog_sum(loose.bytes, -row->bytes);
        loose.files = catalog_sum(loose.files, -row->files);
        loose.growth = catalog_sum(loose.growth, -row->growth);
    }
    if (outer && (loose.files || loose.growth)) {
        loose.path = must_format("(files directly in %s)", total->path);
        append(usage, loose);
    }
}

/* Without --against, every growth is 0. */
static int largest_first(const void *first, const void *second)
{
    const usage_row_t *a = first, *b = second;
    if (a->growth != b->growth)
        return a->growth > b->growth ? -1 : 1;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return strcmp(a->path, b->path);
}

static double length_of(const usage_t *usage, const usage_row_t *row)
{
    double length = (double)(usage->is_comparison ? row->growth : row->bytes);
    return length < 0 ? -length : length;
}

static void add_bar(grid_t *grid, double share, bool is_loss)
{
    char bar[BAR_WIDTH * sizeof GAIN] = "", *end = bar;
    for (int i = 0; i < BAR_WIDTH && i + 0.5 < share * BAR_WIDTH; i++)
        end = stpcpy(end, is_loss ? LOSS : GAIN);
    grid_add(grid, bar);
}

/* `share` is the length of its bar, from 0 to 1. */
static void add_row(grid_t *grid, const usage_t *usage, const usage_row_t *row, double share)
{
    if (usage->is_comparison)
        grid_add(grid, catalog_growth(row->growth).text);
    grid_add(grid, human_size(row->bytes).text);
    grid_add(grid, human_count(row->files).text);
    if (usage->has_bars)
        add_bar(grid, share, row->growth < 0);
    grid_add(grid, row->path);
}

static void print_table(const usage_t *usage, const usage_row_t *total)
{
    double longest = 1;
    for (size_t i = 0; i < usage->count; i++)
        longest = MAX(longest, length_of(usage, &usage->rows[i]));
    char *titles = must_format("%s>SIZE,>FILES,%sPATH", usage->is_comparison ? ">GROWTH," : "",
                               usage->has_bars ? "," : "");
    grid_t *grid = grid_new(titles);
    free(titles);
    for (size_t i = 0; i < usage->count; i++)
        add_row(grid, usage, &usage->rows[i], length_of(usage, &usage->rows[i]) / longest);
    if (total) {
        usage_row_t named = *total;
        named.path = must_format("%s (total)", total->path);
        add_row(grid, usage, &named, 0);
        free(named.path);
    }
    grid_write(&grid, usage->out);
}

static void print_json(const usage_t *usage, const usage_row_t *total)
{
    for (size_t i = 0; i < usage->count + (total != NULL); i++) {
        output_json_to(usage->out, bytes_of((i < usage->count ? &usage->rows[i] : total)->json));
        fputc('\n', usage->out);
    }
}

static void clear_row(usage_row_t *row)
{
    free(row->path);
    free(row->json);
}

void usage_end(usage_t *usage, bool is_complete)
{
    if (!usage->count)
        return;
    usage_row_t last = is_complete ? usage->rows[--usage->count] : (usage_row_t){0};
    const usage_row_t *total = is_complete ? &last : NULL;
    if (total && !usage->is_json)
        add_loose_files(usage, total);
    qsort(usage->rows, usage->count, sizeof *usage->rows, largest_first);
    (usage->is_json ? print_json : print_table)(usage, total);

    clear_row(&last);
    for (size_t i = 0; i < usage->count; i++)
        clear_row(&usage->rows[i]);
    free(usage->rows);
    *usage = (usage_t){0};
}
