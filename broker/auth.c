#include "broker/auth.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/runtime/alloc.h"
#include "base/runtime/log.h"
#include "base/runtime/table.h"
#include "conf/state_dir.h"

#define COPY_GRACE SECONDS(1)         /* for a file that is being copied over */
#define RETRY_PAUSE MILLISECONDS(200) /* so that not every handshake parses an invalid file */

struct auth {
    const settings_t *settings;
    char *path;
    struct stat seen;      /* the file at the last attempt to read it */
    nanos_t retry_at;      /* NEVER if that attempt succeeded */
    nanos_t invalid_since; /* or NEVER */
    bool emptied;          /* the stored keys were dropped, because their file is invalid */
    nanos_t warned_at;

    keyring_t *stored;
    keyring_t *local;
    zhashx_t *by_key;   /* the grants of both keyrings */
    bytes_t *key_views; /* the keys of that table */
    uint64_t generation;
};

auth_t *auth_new(const settings_t *settings)
{
    auth_t *auth = NEW(auth_t);
    auth->settings = settings;
    auth->path = must_format("%s/" STATE_DIR_KEYRING, settings->broker.state_dir);
    auth->retry_at = auth->warned_at = LONG_AGO;
    auth->invalid_since = NEVER;
    auth->by_key = table_by_bytes();
    auth->stored = keyring_new();
    auth->local = keyring_new();
    return auth;
}

void auth_destroy(auth_t **auth)
{
    if (!*auth)
        return;
    zhashx_destroy(&(*auth)->by_key);
    free((*auth)->key_views);
    keyring_destroy(&(*auth)->stored);
    keyring_destroy(&(*auth)->local);
    free((*auth)->path);
    free(*auth);
    *auth = NULL;
}

static bytes_t view_of(const curve_key_t *key)
{
    return (bytes_t){(const char *)key->bytes, sizeof key->bytes};
}

static void keys_changed(auth_t *auth)
{
    zhashx_purge(auth->by_key);
    free(auth->key_views);
    auth->key_views = must(calloc(auth->stored->count + auth->local->count + 1, sizeof(bytes_t)));
    const grant_t *grant;
    for (size_t i = 0; (grant = auth_grant(auth, i)); i++) {
        auth->key_views[i] = view_of(&grant->public_key);
        zhashx_insert(auth->by_key, &auth->key_views[i], (void *)grant);
    }
    auth->generation++;
}

static void adopt(auth_t *auth, keyring_t *keyring)
{
    keyring_destroy(&auth->stored);
    auth->stored = keyring;
    keys_changed(auth);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static bool is_transient(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == EIO ||
           error == ESTALE || error == EINTR || error == EAGAIN || error == ETIMEDOUT;
}

static void handle_failure(auth_t *auth, int error, const problem_t *problem, nanos_t now)
{
    auth->retry_at = is_transient(error) ? now : now + RETRY_PAUSE;
    if (auth->emptied)
        return;
    if (is_transient(error)) {
        log_at(log_sparingly(&auth->warned_at, now),
               "%s. The keys stay as they were until it can be read", problem->text);
        return;
    }
    auth->invalid_since = MIN(auth->invalid_since, now);
    if (now >= auth->invalid_since + COPY_GRACE) {
        log_error("%s. Its keys are refused until it can be read", problem->text);
        adopt(auth, keyring_new());
        auth->emptied = true;
    }
}

void auth_refresh(auth_t *auth, nanos_t now)
{
    struct stat status;
    if (stat(auth->path, &status) != 0)
        status = (struct stat){0};
    if (is_same_file(&status, &auth->seen) && now < auth->retry_at)
        return;
    auth->seen = status;

    problem_t problem;
    keyring_t *keyring = state_dir_read_keyring(auth->settings, &problem);
    if (!keyring) {
        handle_failure(auth, errno, &problem, now);
        return;
    }
    bool had_logged = auth->emptied || auth->warned_at != LONG_AGO;
    log_at(had_logged ? LEVEL_INFO : LEVEL_DEBUG, "read %zu keys", keyring->count);
    adopt(auth, keyring);
    auth->retry_at = auth->invalid_since = NEVER;
    auth->warned_at = LONG_AGO;
    auth->emptied = false;
}

uint64_t auth_generation(const auth_t *auth)
{
    return auth->generation;
}

void auth_add_local(auth_t *auth, const grant_t *grant)
{
    keyring_add(auth->local, grant);
    keys_changed(auth);
}

const grant_t *auth_find(const auth_t *auth, const curve_key_t *key)
{
    bytes_t view = view_of(key);
    return zhashx_lookup(auth->by_key, &view);
}

const grant_t *auth_grant(const auth_t *auth, size_t index)
{
    if (index < auth->stored->count)
        return &auth->stored->grants[index];
    index -= auth->stored->count;
    return index < auth->local->count ? &auth->local->grants[index] : NULL;
}
