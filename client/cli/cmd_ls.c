/* burpmq ls: one directory of a backup. */
#include <ctype.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/runtime/alloc.h"
#include "client/cli/backup.h"
#include "client/cli/command.h"
#include "client/cli/grid.h"
#include "client/cli/human.h"

typedef struct {
    mode_t bits;
    char letter;
    const char *name;
} file_type_t;

static const file_type_t *type_of(const json_t *entry)
{
    static const file_type_t types[] = {
        {S_IFREG, '-', "file"},   {S_IFDIR, 'd', "directory"}, {S_IFLNK, 'l', "symlink"},
        {S_IFIFO, 'p', "fifo"},   {S_IFSOCK, 's', "socket"},   {S_IFCHR, 'c', "device"},
        {S_IFBLK, 'b', "device"}, {0, '?', "unknown"},
    };
    const file_type_t *type = types;
    while (type->bits && type->bits != (json_integer(entry, "mode") & S_IFMT))
        type++;
    return type;
}

/* As ls -l spells it. */
static human_t spell_mode(const json_t *entry)
{
    int64_t mode = json_integer(entry, "mode");
    human_t human = {"?rwxrwxrwx"};
    human.text[0] = type_of(entry)->letter;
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

/* burp calls the path itself ".". That is left out if it is a directory, which gives NULL. */
static const char *name_of(const json_t *entry, const char *path)
{
    const char *name = json_text(entry, "name");
    if (strcmp(name, ".") != 0)
        return name;
    const char *slash = strrchr(path, '/');
    return type_of(entry)->bits == S_IFDIR ? NULL : slash ? slash + 1 : path;
}

static void print_table(const json_t *entries, const char *path)
{
    grid_t *grid = grid_new("MODE,OWNER,>SIZE,MODIFIED,NAME");
    JSON_FOREACH(entry, entries) {
        const char *name = name_of(entry, path);
        if (!name)
            continue;
        mode_t type = type_of(entry)->bits;
        char *owner = must_format("%" PRId64 ":%" PRId64, json_integer(entry, "uid"),
                                  json_integer(entry, "gid"));
        char *label = type == S_IFLNK ? must_format("%s -> %s", name, json_text(entry, "link"))
                                      : must_format("%s%s", name, type == S_IFDIR ? "/" : "");
        grid_add(grid, spell_mode(entry).text);
        grid_add(grid, owner);
        grid_add(grid, human_size(type == S_IFDIR ? -1 : json_integer(entry, "size")).text);
        grid_add(grid, human_date(json_integer(entry, "mtime")).text);
        grid_add(grid, label);
        free(owner);
        free(label);
    }
    grid_print(&grid);
}

static void print_json(const query_t *query, const json_t *entries, const char *path)
{
    static const char *const numbers[] = {"mode", "uid", "gid", "size", "mtime"};
    fputs("{\"client\":", stdout);
    output_string(query->client);
    printf(",\"backup\":%" PRIu32 ",\"path\":", query->backup);
    output_string(query->path);
    fputs(",\"entries\":[", stdout);
    const char *comma = "";
    JSON_FOREACH(entry, entries) {
        const char *name = name_of(entry, path);
        if (!name)
            continue;
        const file_type_t *type = type_of(entry);
        printf("%s{\"name\":", comma);
        output_string(bytes_of(name));
        printf(",\"type\":\"%s\"", type->name);
        for (size_t i = 0; i < COUNT_OF(numbers); i++)
            printf(",\"%s\":%" PRId64, numbers[i], json_integer(entry, numbers[i]));
        if (type->bits == S_IFLNK) {
            fputs(",\"link\":", stdout);
            output_string(bytes_of(json_text(entry, "link")));
        }
        putchar('}');
        comma = ",";
    }
    puts("]}");
}

static bool has_drive(const char *path)
{
    return isalpha((unsigned char)path[0]) && path[1] == ':';
}

/* As burp stores paths: with forward slashes on Windows too, and none at the end. */
static char *tidy(const char *typed)
{
    char *path = must_copy(bytes_of(typed && *typed ? typed : "/"));
    for (char *slash = path; has_drive(path) && (slash = strchr(slash, '\\'));)
        *slash = '/';
    for (size_t size = strlen(path); size > 1 && path[size - 1] == '/';)
        path[--size] = '\0';
    return path;
}

static const json_t *entries_of(const answer_t *answer)
{
    return json_get(json_get(answer_backup(answer), "browse"), "entries");
}

/* burp gives no entries for a missing path and for a backup that it cannot list. An empty
 * directory is told from those by its ".". */
static bool browse(answer_t *answer, burpmq_t *mq, query_t *query, const char *path)
{
    query->path = bytes_of(path);
    if (!answer_get(answer, mq, query))
        return false;
    if (json_first(entries_of(answer)))
        return true;
    const json_t *backup = answer_backup(answer);
    if (!entries_of(answer) || !json_lists(backup, "flags", "manifest") ||
        !backup_is_finished(backup))
        return FAIL_AS(&answer->failure, BURPMQ_NOT_FOUND,
                       "burp has no list of files for backup %" PRIu32 " of %.*s%s", query->backup,
                       BYTES_ARGS(query->client),
                       backup_is_finished(backup) ? "" : ", which is not finished");
    if (strcmp(path, "/") == 0) { /* on Windows, the top is the list of drives */
        query->path = bytes_of("");
        return answer_get(answer, mq, query);
    }
    return FAIL_AS(&answer->failure, BURPMQ_NOT_FOUND, "backup %" PRIu32 " of %.*s has no %s%s",
                   query->backup, BYTES_ARGS(query->client), path,
                   *path == '/' || has_drive(path) ? "" : ". A path starts with / or a drive");
}

static exit_code_t run(const options_t *options, burpmq_t *mq)
{
    query_t query = {.kind = QUERY_DIRECTORY, .client = bytes_of(options->words[0])};
    char *path = tidy(options->words[2]);
    answer_t answer = {0};
    exit_code_t code = CODE_DONE;
    if (!backup_choose(&answer, mq, &query, options->words[1]) ||
        !browse(&answer, mq, &query, path))
        code = output_failure(options, &answer.failure);
    else if (options->value[OPTION_JSON])
        print_json(&query, entries_of(&answer), path);
    else
        print_table(entries_of(&answer), path);
    answer_clear(&answer);
    free(path);
    return code;
}

const command_t command_ls = {
    .name = "ls",
    .arguments = "CLIENT N [PATH]",
    .least = 2,
    .most = 3,
    .summary = "list a directory of backup N, which may be `latest`",
    .details = "Lists a directory or a file of backup N. `latest` is the newest finished backup.\n"
               "PATH is absolute, as in /etc or C:/Users. Without it, the top is listed: /, or\n"
               "a Windows client's drives.",
    .options = OPTIONS_TO_ASK,
    .run = run,
};
