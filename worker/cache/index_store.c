#include "worker/cache/index_store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/alloc.h"
#include "conf/burp_conf.h"
#include "worker/cache/index_file.h"
#include "worker/common/directory.h"

#define DRAFT "index.draft"

struct index_store {
    char *directory;
    int lock;     /* the directory, or -1 */
    char *origin; /* NULL until it has been read */
};

typedef struct {
    char text[64];
} name_t;

index_key_t index_key_of(const query_t *query)
{
    char text[QUERY_TEXT_SIZE];
    bytes_t backup = query_format(
        &(query_t){.kind = QUERY_BACKUP, .client = query->client, .backup = query->backup}, text);
    index_key_t key;
    uint8_t hash[sizeof key.text / 2];
    crypto_generichash(hash, sizeof hash, (const uint8_t *)backup.data, backup.size, NULL, 0);
    sodium_bin2hex(key.text, sizeof key.text, hash, sizeof hash);
    return key;
}

static name_t name_of(const index_stat_t *file)
{
    name_t name;
    snprintf(name.text, sizeof name.text, "%s-%" PRId64, file->key.text, file->timestamp);
    return name;
}

static bool parse_name(const char *name, index_stat_t *file)
{
    size_t digits = sizeof file->key.text - 1;
    if (strspn(name, "0123456789abcdef") != digits || name[digits] != '-')
        return false;
    *file = (index_stat_t){.timestamp = strtoll(name + digits + 1, NULL, 10)};
    memcpy(file->key.text, name, digits);
    return strcmp(name_of(file).text, name) == 0;
}

/* Explains errno, and is false. */
static bool fail_to(const char *verb, const index_store_t *store, const char *name,
                    problem_t *problem)
{
    int error = errno;
    char *path = must_format("%s/%s", store->directory, name);
    errno = error;
    file_explain(problem, verb, path);
    free(path);
    return false;
}

index_store_t *index_store_new(const settings_t *settings)
{
    char *data_dir = settings_data_dir(settings);
    index_store_t *store = NEW(index_store_t);
    *store = (index_store_t){must_format("%s/indexes", data_dir), -1};
    free(data_dir);
    return store;
}

void index_store_destroy(index_store_t **store)
{
    if (!*store)
        return;
    if ((*store)->lock >= 0)
        close((*store)->lock);
    free((*store)->directory);
    free((*store)->origin);
    free(*store);
    *store = NULL;
}

static bool check_origin(index_store_t *store, const char *burp_conf, problem_t *problem)
{
    char *origin = burp_conf_origin(burp_conf, problem);
    if (!origin)
        return false;
    if (!store->origin)
        store->origin = must_copy(bytes_of(origin));
    bool is_same = strcmp(origin, store->origin) == 0;
    free(origin);
    return is_same ||
           FAIL(problem, "the burp server's address in %s has changed. Restart the worker",
                burp_conf);
}

static int by_use(const void *a, const void *b)
{
    struct timespec x = ((const index_stat_t *)a)->used_at, y = ((const index_stat_t *)b)->used_at;
    if (x.tv_sec != y.tv_sec)
        return x.tv_sec < y.tv_sec ? -1 : 1;
    return (int)(x.tv_nsec - y.tv_nsec);
}

bool index_store_open(index_store_t *store, const char *burp_conf, index_stat_t **files,
                      size_t *count, problem_t *problem)
{
    (void)check_origin(store, burp_conf, problem); /* files can be deleted without it */
    if (!directory_lock(store->directory, &store->lock, problem))
        return false;
    unlinkat(store->lock, DRAFT, 0);
    DIR *directory = opendir(store->directory);
    if (!directory)
        return fail_to("list", store, "", problem);
    *files = NULL;
    *count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        index_stat_t file;
        struct stat status;
        if (!parse_name(entry->d_name, &file) ||
            fstatat(store->lock, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        file.size = (size_t)status.st_size;
        file.used_at = status.st_mtim;
        *files = must_grow(*files, *count, sizeof file);
        (*files)[(*count)++] = file;
    }
    closedir(directory);
    if (*count)
        qsort(*files, *count, sizeof **files, by_use);
    return true;
}

static FILE *open_file(const index_store_t *store, const char *name, int flags)
{
    int fd = openat(store->lock, name, flags | O_CLOEXEC | O_NOFOLLOW, 0600);
    return fd < 0 ? NULL : must(fdopen(fd, flags == O_RDONLY ? "r" : "w"));
}

bool index_store_write(index_store_t *store, const char *burp_conf, const index_stat_t *file,
                       const file_index_t *index, size_t entries, problem_t *problem)
{
    if (!check_origin(store, burp_conf, problem) ||
        !directory_lock(store->directory, &store->lock, problem))
        return false;
    if (directory_room(store->lock) < (int64_t)file->size)
        return FAIL(problem, "the disk of %s is nearly full", store->directory);
    name_t name = name_of(file);
    FILE *draft = open_file(store, DRAFT, O_WRONLY | O_CREAT | O_TRUNC);
    if (!draft)
        return fail_to("write", store, DRAFT, problem);
    bool ok = index_file_write(draft, (index_label_t){store->origin, name.text}, index, entries);
    ok &= fclose(draft) == 0;
    if (ok && renameat(store->lock, DRAFT, store->lock, name.text) == 0)
        return true;
    fail_to("write", store, DRAFT, problem);
    unlinkat(store->lock, DRAFT, 0);
    return false;
}

bool index_store_read(index_store_t *store, const char *burp_conf, const index_stat_t *file,
                      file_index_t *index, size_t *entries, problem_t *problem)
{
    if (!check_origin(store, burp_conf, problem))
        return false;
    name_t name = name_of(file);
    FILE *stream = open_file(store, name.text, O_RDONLY);
    if (!stream)
        return fail_to("read", store, name.text, problem);
    bool ok = index_file_read(stream, file->size, (index_label_t){store->origin, name.text}, index,
                              entries, problem);
    fclose(stream);
    return ok || FAIL(problem, "%s/%s %s", store->directory, name.text, problem->text);
}

bool index_store_delete(index_store_t *store, const index_stat_t *file, problem_t *problem)
{
    name_t name = name_of(file);
    return unlinkat(store->lock, name.text, 0) == 0 || errno == ENOENT ||
           fail_to("delete", store, name.text, problem);
}

void index_store_touch(index_store_t *store, const index_stat_t *file)
{
    utimensat(store->lock, name_of(file).text, NULL, AT_SYMLINK_NOFOLLOW);
}
