/* Clients c0 to c2 have backups 1 and 2. It prints burp's JSON with none of the worker's code. */
#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "tests/sim/sim.h"

enum { LARGE_LOG_SIZE = 300 * 1024 };

size_t model_client(bytes_t name)
{
    return name.size == 2 && name.data[0] == 'c' ? (size_t)(name.data[1] - '0') : CLIENTS;
}

int model_generation(size_t client, nanos_t time)
{
    int generation = 0;
    while (generation < sim.changes[client] && sim.changed_at[client][generation] <= time)
        generation++;
    return generation;
}

typedef struct {
    char directory[8]; /* as JSON spells it, or "" for the top */
    char name[32];
    bool is_directory;
} entry_t;

/* The entries of a backup by number, in burp's order. False after the last. */
static bool entry_at(size_t at, const query_t *query, int generation, entry_t *entry)
{
    static const entry_t rest[] = {
        {"", "e", true}, {"/e", "x"}, {"", "n\\nl", true}, {"/n\\nl", "y"}};
    size_t files = model_client(query->client) == 0 ? sim.wide_files : 2;
    if (at == 0)
        *entry = (entry_t){"", "d", true};
    else if (at <= files)
        snprintf((*entry = (entry_t){"/d"}, entry->name), sizeof entry->name, "f%d-%05zu",
                 query->backup == 2 ? generation : 0, at);
    else if (at - files <= COUNT_OF(rest))
        *entry = rest[at - files - 1];
    return at <= files + COUNT_OF(rest);
}

static const char *spell_path(const query_t *query)
{
    static const char *const paths[][2] = {{"/", "/"},   {"/d", "/d"},        {"/e", "/e"},
                                           {"/z", "/z"}, {"/n\nl", "/n\\nl"}, {"/d/z", "/d/z"}};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (bytes_are(query->path, paths[i][0]))
            return paths[i][1];
    return "*";
}

static void print_listing(FILE *out, const query_t *query, int generation)
{
    const char *wanted = spell_path(query), *comma = "";
    fprintf(out, ",\"browse\":{\"directory\":\"%s\",\"entries\":[", wanted);
    entry_t entry;
    for (size_t at = 0; entry_at(at, query, generation, &entry); at++) {
        char path[64];
        snprintf(path, sizeof path, "%s/%s", entry.directory, entry.name);
        bool within = strcmp(*entry.directory ? entry.directory : "/", wanted) == 0;
        const char *name = *wanted == '*' ? path : within ? entry.name : ".";
        if (*name == '.' && strcmp(path, wanted) != 0)
            continue;
        fprintf(out,
                "%s{\"name\":\"%s\",\"link\":\"\",\"dev\":1,\"ino\":%zu,\"mode\":%d,\"nlink\":1,"
                "\"uid\":0,\"gid\":0,\"rdev\":0,\"size\":3,\"blksize\":4096,\"blocks\":8,"
                "\"atime\":-1,\"ctime\":5,\"mtime\":7}",
                comma, name, at, entry.is_directory ? 040755 : 0100644);
        comma = ",";
    }
    fputs("]}", out);
}

static void print_log(FILE *out, const query_t *query, int timestamp)
{
    if (bytes_are(query->log, "backup_stats"))
        fprintf(out, ",\"backup_stats\":[\"{\\\"counters\\\":[],\\\"of\\\":%d}\"]", timestamp);
    else
        fprintf(out, ",\"backup\":[\"%-*d\",\"burp[1] Backup completed.\"]",
                model_client(query->client) == 2 ? LARGE_LOG_SIZE : 1, timestamp);
}

static void print_backup(FILE *out, const query_t *query, uint32_t number, int generation)
{
    int timestamp = OLD_TIME + (number == 2 ? 1 + generation : 0);
    fprintf(out,
            "{\"number\":%" PRIu32 ",\"timestamp\":%d,\"flags\":[\"manifest\"],"
            "\"logs\":{\"list\":[\"backup\",\"backup_stats\"]",
            number, timestamp);
    if (query->kind == QUERY_LOG)
        print_log(out, query, timestamp);
    fputc('}', out);
    if (query_browses(query))
        print_listing(out, query, generation);
    fputc('}', out);
}

static void print_client(FILE *out, const query_t *query, size_t client, nanos_t time,
                         int generation)
{
    fprintf(out,
            "{\"name\":\"c%zu\",\"run_status\":\"idle\",\"labels\":[\"%" PRId64 "\"],\"backups\":[",
            client, time);
    print_backup(out, query, query->backup ? query->backup : 2, generation);
    if (query->kind == QUERY_CLIENT) {
        fputc(',', out);
        print_backup(out, query, 1, generation);
    }
    fputs("]}", out);
}

char *model_reply(const query_t *query, nanos_t time, const int view[CLIENTS])
{
    size_t client = model_client(query->client);
    if (query->kind != QUERY_CLIENTS && client == CLIENTS)
        return must_format("{\"warning\":\"Could not find client\"}");
    if (query->backup > 2)
        return must_format("{\"warning\":\"Backup not found\"}");
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    fputs("{\"clients\":[", out);
    if (query->kind != QUERY_CLIENTS)
        print_client(out, query, client, time, model_generation(client, time));
    for (size_t i = 0; query->kind == QUERY_CLIENTS && i < CLIENTS; i++) {
        fputs(i ? "," : "", out);
        print_client(out, query, i, time, view[i]);
    }
    fputs("]}", out);
    fclose(out);
    return text;
}

char *model_walk(const query_t *query, int generation)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    const char *wanted = spell_path(query);
    entry_t entry;
    for (size_t at = 0; entry_at(at, query, generation, &entry); at++)
        if (strcmp(wanted, "/") == 0 || strcmp(wanted, entry.directory) == 0)
            fprintf(out,
                    "{\"path\":\"%s/%s\",\"mode\":%d,\"uid\":0,\"gid\":0,\"size\":3,\"mtime\":7}\n",
                    entry.directory, entry.name, entry.is_directory ? 040755 : 0100644);
    fclose(out);
    return text;
}
