/* burpmq ls: one directory of a backup, or everything below it. */
#include <inttypes.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "client/cli/command.h"
#include "client/cli/listing.h"
#include "client/cli/stream.h"
#include "client/cli/target.h"
#include "proto/flags.h"

typedef struct {
    const char *path;
    bool json;
    listing_widths_t widths;
    size_t printed;
} printer_t;

/* burp lists the path itself as ".". That is left out if it is a directory. */
static bool is_shown(const entry_t *entry)
{
    return strcmp(entry->name, ".") != 0 || !S_ISDIR(entry->mode);
}

static void measure_entry(void *arg, const entry_t *entry)
{
    printer_t *printer = arg;
    if (is_shown(entry))
        listing_widen(&printer->widths, entry);
}

static void print_entry(void *arg, const entry_t *entry)
{
    printer_t *printer = arg;
    if (!is_shown(entry))
        return;
    entry_t named = *entry;
    if (strcmp(entry->name, ".") == 0)
        named.name = file_base_name(printer->path);
    if (printer->json) {
        fputs(printer->printed++ ? "," : "", stdout);
        listing_print_json(&named, "name");
    } else {
        listing_print_row(&printer->widths, &named);
    }
}

static void print_directory(printer_t *printer, const query_t *query, bytes_t entries)
{
    if (printer->json) {
        fputs("{\"client\":", stdout);
        output_string(query->client);
        printf(",\"backup\":%" PRIu32 ",\"path\":", query->backup);
        output_string(query->path);
        fputs(",\"entries\":[", stdout);
    } else {
        printer->widths = listing_narrowest();
        scan_entries(entries, "name", measure_entry, printer);
        listing_print_titles(&printer->widths, "NAME");
    }
    scan_entries(entries, "name", print_entry, printer);
    if (printer->json)
        puts("]}");
}

/* As burp stores paths: with forward slashes on Windows too, and none at the end. */
static char *normalize(const char *typed)
{
    char *path = must_copy(bytes_of(typed && *typed ? typed : "/"));
    for (char *slash = path; path_has_drive(path) && (slash = strchr(slash, '\\'));)
        *slash = '/';
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/';)
        path[--size] = '\0';
    return path;
}

/* burp gives no entries for a missing path, or for a backup that it cannot list. An empty
 * directory still has the entry ".". */
static bool browse(answer_t *answer, burpmq_t *mq, query_t *query, const char *path)
{
    if (!answer_get_list(answer, mq, query))
        return false;
    if (bytes_hold(answer->list, '{'))
        return true;
    const json_t *backup = answer_backup(answer);
    if (!answer->list.size || !json_lists(backup, "flags", "manifest") ||
        !backup_is_finished(backup))
        return FAIL_AS(&answer->failure, BURPMQ_NOT_FOUND,
                       "burp has no list of files for backup %" PRIu32 " of %.*s%s", query->backup,
                       BYTES_ARGS(query->client),
                       backup_is_finished(backup) ? "" : ", which is not finished");
    if (strcmp(path, "/") == 0) { /* on Windows, the top is the list of drives */
        query->path = bytes_of("");
        return answer_get_list(answer, mq, query);
    }
    return FAIL_AS(&answer->failure, BURPMQ_NOT_FOUND, "backup %" PRIu32 " of %.*s has no %s%s",
                   query->backup, BYTES_ARGS(query->client), path,
                   path_is_absolute(path) ? "" : ". A path starts with / or a drive");
}

static void print_walked_entry(void *arg, const entry_t *entry)
{
    printer_t *printer = arg;
    if (printer->json) {
        listing_print_json(entry, "path");
        putchar('\n');
        return;
    }
    if (!printer->printed++) /* no titles before the first row: the walk may be refused */
        listing_print_titles(&printer->widths, "PATH");
    listing_print_row(&printer->widths, entry);
}

static bool print_chunk(void *printer, bytes_t chunk)
{
    return scan_entries(chunk, "path", print_walked_entry, printer);
}

static char *walk_params(const query_t *query)
{
    char *params;
    size_t size;
    FILE *out = must(open_memstream(&params, &size));
    fprintf(out, "{\"backup\":%" PRIu32, query->backup);
    if (!bytes_are(query->path, "/")) { /* no path means all of it, a Windows client's drives too */
        fputs(",\"path\":", out);
        json_write_string(out, query->path);
    }
    putc('}', out);
    fclose(out);
    return must(params);
}

static exit_code_t walk(const target_t *target, const query_t *query, printer_t *printer)
{
    failure_t failure;
    if (!answer_check_query(query, &failure))
        return output_failure(target->options, &failure);
    char *params = walk_params(query);
    uint64_t id =
        must_be_submitted(burpmq_submit_stream(target->mq, "walk", target->client, params, NULL));
    free(params);
    printer->widths = listing_fixed();
    return stream_print(target, id, print_chunk, printer);
}

static exit_code_t list(const target_t *target, uint32_t backup, const char *path)
{
    query_t query = {QUERY_DIRECTORY, bytes_of(target->client), backup, .path = bytes_of(path)};
    printer_t printer = {.path = path, .json = target->options->value[OPTION_JSON]};
    if (target->options->value[OPTION_RECURSIVE])
        return walk(target, &query, &printer);
    answer_t answer = {0};
    exit_code_t code = CODE_DONE;
    if (browse(&answer, target->mq, &query, path))
        print_directory(&printer, &query, answer.list);
    else
        code = target_report(target, &answer.failure);
    answer_clear(&answer);
    return code;
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    target_t target;
    failure_t failure;
    uint32_t backup;
    const char *typed;
    if (!target_open(&target, options, mq, &failure) ||
        !target_choose_backup(&target, target_take_backup_word(&target), &backup, &failure) ||
        !target_take_path(&target, &typed, &failure))
        return target_report(&target, &failure);
    char *path = normalize(typed);
    exit_code_t code = list(&target, backup, path);
    free(path);
    return code;
}

const command_t command_ls = {
    .name = "ls",
    .arguments = "CLIENT [N] [PATH]",
    .least = 1,
    .most = 3,
    .summary = "list a folder of a backup",
    .details = "Lists a folder or a file of backup N. PATH is absolute, as in /etc or C:/Users.\n"
               "Without PATH, it lists the top level: /, or a Windows client's drives.\n\n"
               "--recursive prints whole paths as they arrive, and with --json one object a\n"
               "line. The list is complete only if the exit code is 0.",
    .examples = "ls web1 /etc\n"
                "ls web1 2026-01-31 /var/www --recursive",
    .options = OPTIONS_TO_ASK | WITH(RECURSIVE),
    .run = run,
};
