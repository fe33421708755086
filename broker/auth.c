#include "broker/auth.h"

#include <sys/stat.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "conf/state_dir.h"

#define COPY_GRACE SECONDS(1) /* for a file that is being copied over */

struct auth {
    const settings_t *settings;
    char *path;
    struct stat seen; /* the file when it was last read well */
    nanos_t failing_since;
    bool closed;
    keyring_t *stored;
    keyring_t *local;
    uint64_t generation;
};

auth_t *auth_new(const settings_t *settings)
{
    auth_t *auth = NEW(auth_t);
    auth->settings = settings;
    auth->path = must_format("%s/" STATE_DIR_KEYRING, settings->broker.state_dir);
    auth->failing_since = NEVER;
    auth->stored = keyring_new();
    auth->local = keyring_new();
    return auth;
}

void auth_destroy(auth_t **auth)
{
    if (!*auth)
        return;
    keyring_destroy(&(*auth)->stored);
    keyring_destroy(&(*auth)->local);
    free((*auth)->path);
    free(*auth);
    *auth = NULL;
}

static void adopt(auth_t *auth, keyring_t *keyring)
{
    keyring_destroy(&auth->stored);
    auth->stored = keyring;
    auth->generation++;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

void auth_refresh(auth_t *auth, nanos_t now)
{
    struct stat status = {0};
    if (stat(auth->path, &status) == 0 && is_same_file(&status, &auth->seen) &&
        auth->failing_since == NEVER)
        return;

    problem_t problem;
    keyring_t *keyring = state_dir_read_keyring(auth->settings, &problem);
    if (keyring) {
        log_at(auth->closed ? LEVEL_INFO : LEVEL_DEBUG, "read %zu keys", keyring->count);
        adopt(auth, keyring);
        auth->seen = status;
        auth->failing_since = NEVER;
        auth->closed = false;
        return;
    }
    auth->failing_since = MIN(auth->failing_since, now);
    if (!auth->closed && now >= auth->failing_since + COPY_GRACE) {
        log_error("%s. Its keys are refused until it can be read", problem.text);
        adopt(auth, keyring_new());
        auth->closed = true;
    }
}

uint64_t auth_generation(const auth_t *auth)
{
    return auth->generation;
}

void auth_add_local(auth_t *auth, const grant_t *grant)
{
    keyring_add(auth->local, grant);
    auth->generation++;
}

const grant_t *auth_find(const auth_t *auth, const curve_key_t *key)
{
    const grant_t *grant = keyring_by_key(auth->stored, key);
    return grant ? grant : keyring_by_key(auth->local, key);
}

const grant_t *auth_grant(const auth_t *auth, size_t index)
{
    if (index < auth->stored->count)
        return &auth->stored->grants[index];
    index -= auth->stored->count;
    return index < auth->local->count ? &auth->local->grants[index] : NULL;
}
