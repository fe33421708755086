#include "worker/catalog/catalog_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

#include "base/file.h"
#include "base/runtime/log.h"
#include "conf/burp_conf.h"
#include "worker/common/directory.h"

enum { HASH_SIZE = 16, HEX_SIZE = 2 * HASH_SIZE };

catalog_dir_t *catalog_dir_new(const settings_t *settings)
{
    char *data_dir = settings_data_dir(settings);
    catalog_dir_t *dir = NEW(catalog_dir_t);
    *dir = (catalog_dir_t){must_format("%s/catalog", data_dir),
                           must_format("%s", settings->burp.bconfcli),
                           must_format("%s/catalog/draft", data_dir), .lock = -1};
    free(data_dir);
    return dir;
}

void catalog_dir_destroy(catalog_dir_t **dir)
{
    if (!*dir)
        return;
    if ((*dir)->lock >= 0)
        close((*dir)->lock);
    free((*dir)->path);
    free((*dir)->burp_conf);
    free((*dir)->draft);
    free((*dir)->origin);
    free(*dir);
    *dir = NULL;
}

/* A hash makes any client's name a safe name for a file. */
char *catalog_dir_path(const catalog_dir_t *dir, bytes_t burp_client)
{
    char *owner = must_format("%s\n%.*s", dir->origin, BYTES_ARGS(burp_client));
    unsigned char hash[HASH_SIZE];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)owner, strlen(owner), NULL, 0);
    free(owner);
    char name[HEX_SIZE + 1];
    return must_format("%s/%s", dir->path, sodium_bin2hex(name, sizeof name, hash, sizeof hash));
}

static bool inspect(const catalog_dir_t *dir, const char *name, catalog_found_fn *found, void *arg,
                    problem_t *problem)
{
    char *path = must_format("%s/%s", dir->path, name);
    catalog_file_t *file = catalog_file_open(path, problem);
    bool is_readable = file != NULL;
    char *proper_path = file ? catalog_dir_path(dir, file->summary.burp_client) : NULL;
    if (file && !file->frames.is_damaged && strcmp(path, proper_path) == 0) {
        found(arg, file);
    } else if (file) {
        log_warning("deleting %s, which is damaged, or is another server's or release's", path);
        unlink(path);
    }
    catalog_file_close(&file);
    free(proper_path);
    free(path);
    return is_readable;
}

bool catalog_dir_open(catalog_dir_t *dir, catalog_found_fn *found, void *arg, problem_t *problem)
{
    free(dir->origin);
    dir->origin = burp_conf_origin(dir->burp_conf, problem);
    if (!dir->origin || !directory_lock(dir->path, &dir->lock, problem))
        return false;
    unlink(dir->draft);
    DIR *listing = opendir(dir->path);
    if (!listing) {
        file_explain(problem, "list", dir->path);
        return false;
    }
    bool ok = true;
    for (struct dirent *entry; ok && (entry = readdir(listing));)
        if (strspn(entry->d_name, "0123456789abcdef") == HEX_SIZE && !entry->d_name[HEX_SIZE])
            ok = inspect(dir, entry->d_name, found, arg, problem);
    closedir(listing);
    return ok;
}

int catalog_dir_create(catalog_dir_t *dir, problem_t *problem)
{
    if (!directory_lock(dir->path, &dir->lock, problem))
        return -1;
    unlink(dir->draft);
    int fd = open(dir->draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        file_explain(problem, "create", dir->draft);
    return fd;
}
