#include "broker/access.h"

#include <sys/stat.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "conf/state_dir.h"

#define COPY_GRACE SECONDS(1) /* for a file that is being copied over */

struct access {
    const settings_t *settings;
    char *path;
    struct stat seen; /* the file when it was last read well */
    nanos_t failing_since;
    bool closed;
    keyring_t *stored;
    keyring_t *local;
    uint64_t generation;
};

access_t *access_new(const settings_t *settings)
{
    access_t *access = NEW(access_t);
    access->settings = settings;
    access->path = must_format("%s/" STATE_DIR_KEYRING, settings->broker.state_dir);
    access->failing_since = NEVER;
    access->stored = keyring_new();
    access->local = keyring_new();
    return access;
}

void access_destroy(access_t **access)
{
    if (!*access)
        return;
    keyring_destroy(&(*access)->stored);
    keyring_destroy(&(*access)->local);
    free((*access)->path);
    free(*access);
    *access = NULL;
}

static void adopt(access_t *access, keyring_t *keyring)
{
    keyring_destroy(&access->stored);
    access->stored = keyring;
    access->generation++;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

void access_refresh(access_t *access, nanos_t now)
{
    struct stat status = {0};
    if (stat(access->path, &status) == 0 && is_same_file(&status, &access->seen) &&
        access->failing_since == NEVER)
        return;

    problem_t problem;
    keyring_t *keyring = state_dir_read_keyring(access->settings, &problem);
    if (keyring) {
        log_at(access->closed ? LEVEL_INFO : LEVEL_DEBUG, "read %zu keys", keyring->count);
        adopt(access, keyring);
        access->seen = status;
        access->failing_since = NEVER;
        access->closed = false;
        return;
    }
    access->failing_since = MIN(access->failing_since, now);
    if (!access->closed && now >= access->failing_since + COPY_GRACE) {
        log_error("%s. Its keys are refused until it can be read", problem.text);
        adopt(access, keyring_new());
        access->closed = true;
    }
}

uint64_t access_generation(const access_t *access)
{
    return access->generation;
}

void access_add_local(access_t *access, const grant_t *grant)
{
    keyring_add(access->local, grant);
    access->generation++;
}

const grant_t *access_find(const access_t *access, const curve_key_t *key)
{
    const grant_t *grant = keyring_by_key(access->stored, key);
    return grant ? grant : keyring_by_key(access->local, key);
}

const grant_t *access_grant(const access_t *access, size_t index)
{
    if (index < access->stored->count)
        return &access->stored->grants[index];
    index -= access->stored->count;
    return index < access->local->count ? &access->local->grants[index] : NULL;
}
