#include "client/cli/catalog/versions.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/shell.h"
#include "client/cli/catalog/row.h"
#include "client/cli/listing.h"
#include "client/cli/output.h"
#include "conf/restore_command.h"
#include "proto/file_type.h"

static bool has_type(const json_t *row, const char *type)
{
    return strcmp(json_text(row, "type"), type) == 0;
}

static void print_heading(versions_t *versions, const json_t *row)
{
    char *heading = must_format("%s/%s  %s", json_text(row, "server"), json_text(row, "client"),
                                json_text(row, "path"));
    if (!versions->heading || strcmp(heading, versions->heading) != 0) {
        output_name_to(versions->out, heading);
        fputc('\n', versions->out);
    }
    free(versions->heading);
    versions->heading = heading;
}

static void print_owner(FILE *out, const json_t *row)
{
    char *owner =
        must_format("%" PRId64 ":%" PRId64, json_integer(row, "uid"), json_integer(row, "gid"));
    fprintf(out, "  %s  %-9s", listing_mode(json_integer(row, "mode")).text, owner);
    free(owner);
}

static human_t day_of(int64_t timestamp)
{
    human_t date = human_date(timestamp);
    date.text[strcspn(date.text, " ")] = '\0';
    return date;
}

static void print_backups(FILE *out, const json_t *row)
{
    char *backups = catalog_row_backups(row);
    human_t first = day_of(json_integer(row, "oldest")), last = day_of(json_integer(row, "newest"));
    if (strcmp(first.text, last.text) == 0)
        fprintf(out, "in %s (%s)", backups, first.text);
    else
        fprintf(out, "in %s (%s to %s)", backups, first.text, last.text);
    free(backups);
}

static bool is_same_file(const versions_t *versions, const json_t *row)
{
    return strcmp(json_text(row, "path"), versions->newest.path) == 0 &&
           strcmp(json_text(row, "client"), versions->newest.client) == 0 &&
           strcmp(json_text(row, "server"), versions->newest.server) == 0;
}

/* Any regular file comes before a directory or a link. Of one file's versions, the newest is the
 * last that was backed up. Of different files, it is the last that was changed. */
static bool is_newest(const versions_t *versions, const json_t *row)
{
    if (!versions->newest.path)
        return true;
    if (has_type(row, "file") != versions->newest.is_file)
        return !versions->newest.is_file;
    if (!is_same_file(versions, row) && json_integer(row, "mtime") != versions->newest.mtime)
        return json_integer(row, "mtime") > versions->newest.mtime;
    return json_integer(row, "newest") >= versions->newest.saved;
}

static void forget_newest(versions_t *versions)
{
    free(versions->newest.server);
    free(versions->newest.client);
    free(versions->newest.path);
}

static void remember_if_newest(versions_t *versions, const json_t *row)
{
    const json_t *backups = json_get(row, "backups");
    if (!json_first(backups) || !is_newest(versions, row))
        return;
    forget_newest(versions);
    versions->newest.server = must_copy(bytes_of(json_text(row, "server")));
    versions->newest.client = must_copy(bytes_of(json_text(row, "client")));
    versions->newest.path = must_copy(bytes_of(json_text(row, "path")));
    versions->newest.backup = (uint32_t)strtoul(backups->last->value.data, NULL, 10);
    versions->newest.is_file = has_type(row, "file");
    versions->newest.is_directory = has_type(row, "directory");
    versions->newest.saved = json_integer(row, "newest");
    versions->newest.mtime = json_integer(row, "mtime");
}

void versions_print(void *arg, const json_t *row)
{
    versions_t *versions = arg;
    FILE *out = versions->out;
    print_heading(versions, row);
    if (versions->shows_owner)
        print_owner(out, row);
    human_t size = human_size(json_integer(row, "size"));
    fprintf(out, "  %9s  %s  ",
            has_type(row, "file") ? size.text : file_type_of(json_integer(row, "mode"))->name,
            human_date(json_integer(row, "mtime")).text);
    print_backups(out, row);
    if (has_type(row, "symlink")) {
        fputs(" -> ", out);
        output_name_to(out, json_text(row, "link"));
    }
    fputc('\n', out);
    remember_if_newest(versions, row);
}

static void print_advice(FILE *out, const versions_t *versions)
{
    const char *client = versions->newest.client, *path = versions->newest.path;
    char *place = must_format("%s/%s", versions->newest.server, client);
    fprintf(out, "\nTo get the newest back:\n  burpmq get %s", *place == '-' ? "-- " : "");
    shell_write_word(out, place);
    fprintf(out, " %" PRIu32 " ", versions->newest.backup);
    shell_write_word(out, path);
    fputs("\nOr, on ", out);
    output_name_to(out, client);
    fputs(" or on a restore_client of it:\n  ", out);
    char *regex = restore_regex_for_one(path, versions->newest.is_directory);
    restore_command_write(out, client, versions->newest.backup, regex);
    fputc('\n', out);
    free(regex);
    free(place);
}

void versions_end(versions_t *versions)
{
    if (versions->newest.path)
        print_advice(versions->out, versions);
    forget_newest(versions);
    free(versions->heading);
    *versions = (versions_t){0};
}
