#include "client/cli/listing.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "client/cli/output.h"
#include "proto/file_type.h"

/* All of a row but its name. They are ASCII, so their lengths are their widths. */
typedef struct {
    human_t mode, size, date;
    char owner[48];
} cells_t;

static const cells_t titles = {{"MODE"}, {"SIZE"}, {"MODIFIED"}, "OWNER"};

human_t listing_mode(int64_t mode)
{
    human_t human = {"?rwxrwxrwx"};
    human.text[0] = file_type_of(mode)->letter;
    for (int i = 0; i < 9; i++)
        if (!(mode & (S_IRUSR >> i)))
            human.text[1 + i] = '-';
    for (int i = 0; i < 3; i++) {
        char *execute = &human.text[3 + 3 * i];
        if (mode & (S_ISUID >> i))
            *execute = (*execute == 'x' ? "sst" : "SST")[i];
    }
    return human;
}

static cells_t cells_of(const entry_t *entry)
{
    cells_t cells = {listing_mode(entry->mode), human_size(S_ISDIR(entry->mode) ? -1 : entry->size),
                     human_date(entry->mtime)};
    snprintf(cells.owner, sizeof cells.owner, "%" PRId64 ":%" PRId64, entry->uid, entry->gid);
    return cells;
}

static void widen(listing_widths_t *widths, const cells_t *cells)
{
    widths->mode = MAX(widths->mode, (int)strlen(cells->mode.text));
    widths->owner = MAX(widths->owner, (int)strlen(cells->owner));
    widths->size = MAX(widths->size, (int)strlen(cells->size.text));
    widths->date = MAX(widths->date, (int)strlen(cells->date.text));
}

listing_widths_t listing_narrowest(void)
{
    listing_widths_t widths = {0};
    widen(&widths, &titles);
    return widths;
}

listing_widths_t listing_fixed(void)
{
    listing_widths_t widths = {0};
    widen(&widths, &(cells_t){{"drwxr-xr-x"}, {"1023 KiB"}, {"2024-01-31 23:59"}, "65534:65534"});
    return widths;
}

void listing_widen(listing_widths_t *widths, const entry_t *entry)
{
    cells_t cells = cells_of(entry);
    widen(widths, &cells);
}

static void print_cells(const listing_widths_t *widths, const cells_t *cells)
{
    printf("%-*s  %-*s  %*s  %-*s  ", widths->mode, cells->mode.text, widths->owner, cells->owner,
           widths->size, cells->size.text, widths->date, cells->date.text);
}

void listing_print_titles(const listing_widths_t *widths, const char *last_title)
{
    print_cells(widths, &titles);
    puts(last_title);
}

void listing_print_row(const listing_widths_t *widths, const entry_t *entry)
{
    cells_t cells = cells_of(entry);
    print_cells(widths, &cells);
    output_name_to(stdout, entry->name);
    if (S_ISLNK(entry->mode)) {
        fputs(" -> ", stdout);
        output_name_to(stdout, entry->link);
    } else if (S_ISDIR(entry->mode) && strcmp(entry->name, "/") != 0) {
        putchar('/');
    }
    putchar('\n');
}

void listing_print_json(const entry_t *entry, const char *name_key)
{
    printf("{\"%s\":", name_key);
    output_string(bytes_of(entry->name));
    printf(",\"type\":\"%s\",\"mode\":%" PRId64 ",\"uid\":%" PRId64 ",\"gid\":%" PRId64
           ",\"size\":%" PRId64 ",\"mtime\":%" PRId64,
           file_type_of(entry->mode)->name, entry->mode, entry->uid, entry->gid, entry->size,
           entry->mtime);
    if (S_ISLNK(entry->mode)) {
        fputs(",\"link\":", stdout);
        output_string(bytes_of(entry->link));
    }
    putchar('}');
}
