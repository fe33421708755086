#include "conf/state_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/runtime/alloc.h"

enum { KEYRING_MAX_MB = 4, KEYRING_MAX = KEYRING_MAX_MB << 20 }; /* about 30,000 keys */

struct state_dir {
    const settings_t *settings;
    int fd; /* holds the lock */
    owner_t owner;
    key_pair_t broker;
    keyring_t *keyring;
};

typedef struct {
    char text[sizeof(setting_text_t) + 16];
} path_t;

static path_t path_of(const settings_t *settings, const char *name)
{
    path_t path;
    snprintf(path.text, sizeof path.text, "%s/%s", settings->broker.state_dir, name);
    return path;
}

static bool lacks(const state_dir_t *state, const char *name)
{
    return faccessat(state->fd, name, F_OK, 0) != 0 && errno == ENOENT;
}

/* Under sudo, the files must stay readable to the broker's user. */
static const owner_t *file_owner(const state_dir_t *state)
{
    return geteuid() == 0 ? &state->owner : NULL;
}

static void wipe_and_free(char *text)
{
    sodium_memzero(text, strlen(text));
    free(text);
}

/* Takes `text`, and wipes it. */
static bool write_file(const char *path, char *text, const owner_t *owner, problem_t *problem)
{
    bool done = file_write_secret(path, bytes_of(text), owner, problem);
    wipe_and_free(text);
    return done;
}

static bool save_keyring(const state_dir_t *state, problem_t *problem)
{
    path_t path = path_of(state->settings, STATE_DIR_KEYRING);
    char *text = keyring_format(state->keyring);
    if (strlen(text) <= KEYRING_MAX)
        return write_file(path.text, text, file_owner(state), problem);
    free(text);
    return FAIL(problem, "%zu keys would take %s past its limit of %d MB. Revoke some first",
                state->keyring->count, path.text, KEYRING_MAX_MB);
}

/* Adds a new key to the keyring in memory, and returns the text of its credentials. */
static char *generate_key(state_dir_t *state, grant_t grant, const char *endpoints)
{
    /* All the addresses in `listen` lead to one broker, so the first is enough. */
    bytes_t listen = bytes_of(state->settings->broker.listen);
    credentials_t credentials;
    credentials_generate(&credentials, endpoints ? bytes_of(endpoints) : bytes_take_item(&listen),
                         &state->broker.public_key);
    grant.public_key = credentials.own.public_key;
    keyring_add(state->keyring, &grant);
    char *text = must(credentials_format(&credentials, grant.name));
    credentials_wipe(&credentials);
    return text;
}

static bool lock(state_dir_t *state, bool create, problem_t *problem)
{
    const char *path = state->settings->broker.state_dir;
    if (create && mkdir(path, 0700) != 0 && errno != EEXIST) {
        file_explain(problem, "make state_dir", path);
        return false;
    }
    struct stat status;
    state->fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (state->fd < 0 || flock(state->fd, LOCK_EX) != 0 || fstat(state->fd, &status) != 0) {
        file_explain(problem, "open state_dir", path);
        return false;
    }
    state->owner = (owner_t){status.st_uid, status.st_gid};
    return true;
}

static bool open_broker_keys(state_dir_t *state, bool create, problem_t *problem)
{
    path_t path = path_of(state->settings, STATE_DIR_BROKER_KEY);
    if (create && lacks(state, STATE_DIR_BROKER_KEY)) {
        if (!lacks(state, STATE_DIR_KEYRING))
            return FAIL(problem,
                        "%s is missing, and all credentials depend on it. Restore it, or delete "
                        "the file " STATE_DIR_KEYRING " beside it to start with new keys",
                        path.text);
        if (!file_sync_name(state->settings->broker.state_dir, state->fd, problem))
            return false;
        key_pair_generate(&state->broker);
        char *text = must_format("[Broker]\nformat = 1\npublic_key = %s\nsecret_key = %s\n",
                                 curve_key_hex(&state->broker.public_key).text,
                                 curve_key_hex(&state->broker.secret_key).text);
        return write_file(path.text, text, file_owner(state), problem);
    }
    ini_t *ini = ini_load(path.text, problem);
    bool done = ini && ini_check_format(ini, "broker", 1, problem) &&
                key_pair_read(ini, "broker", &state->broker, problem);
    ini_destroy(&ini);
    return done;
}

/* The keyring is written last, because its existence marks the first start as complete. A start
 * that fails or is killed before then is repeated, and a later start never makes an admin key. */
static bool create_keyring(state_dir_t *state, problem_t *problem)
{
    state->keyring = keyring_new();
    grant_t admin = {.name = "admin", .role = ROLE_ADMIN};
    return write_file(path_of(state->settings, STATE_DIR_ADMIN).text,
                      generate_key(state, admin, NULL), file_owner(state), problem) &&
           save_keyring(state, problem);
}

static bool open_keyring(state_dir_t *state, bool create, problem_t *problem)
{
    if (create && lacks(state, STATE_DIR_KEYRING))
        return create_keyring(state, problem);
    state->keyring = state_dir_read_keyring(state->settings, problem);
    return state->keyring != NULL;
}

state_dir_t *state_dir_open(const settings_t *settings, bool create, problem_t *problem)
{
    state_dir_t *state = NEW(state_dir_t);
    state->settings = settings;
    state->fd = -1;
    if (!lock(state, create, problem) || !open_broker_keys(state, create, problem) ||
        !open_keyring(state, create, problem))
        state_dir_close(&state);
    return state;
}

void state_dir_close(state_dir_t **state)
{
    if (!*state)
        return;
    if ((*state)->fd >= 0)
        close((*state)->fd);
    keyring_destroy(&(*state)->keyring);
    sodium_memzero(*state, sizeof **state);
    free(*state);
    *state = NULL;
}

const key_pair_t *state_dir_broker_keys(const state_dir_t *state)
{
    return &state->broker;
}

const keyring_t *state_dir_keyring(const state_dir_t *state)
{
    return state->keyring;
}

bool state_dir_issue(state_dir_t *state, grant_t grant, const char *endpoints, const char *path,
                     const owner_t *owner, problem_t *problem)
{
    if (keyring_by_name(state->keyring, grant.name))
        return FAIL(problem, "a key is already named %s. Revoke it, or choose another name",
                    grant.name);

    /* The key is granted first, so that credentials work from the moment that they appear. */
    char *text = generate_key(state, grant, endpoints);
    if (!save_keyring(state, problem)) {
        wipe_and_free(text);
        return false;
    }
    if (write_file(path, text, owner, problem))
        return true;
    problem_t second;
    if (!state_dir_revoke(state, grant.name, &second))
        problem_set(problem, "%s; then %s", problem->text, second.text);
    return false;
}

bool state_dir_revoke(state_dir_t *state, const char *name, problem_t *problem)
{
    const grant_t *grant = keyring_by_name(state->keyring, name);
    if (!grant)
        return FAIL(problem, "no key is named %s", name);
    keyring_remove(state->keyring, grant);
    return save_keyring(state, problem);
}

keyring_t *state_dir_read_keyring(const settings_t *settings, problem_t *problem)
{
    path_t path = path_of(settings, STATE_DIR_KEYRING);
    size_t size;
    char *text = file_read(path.text, KEYRING_MAX, &size, problem);
    ini_t *ini = text ? ini_parse((bytes_t){text, size}, path.text, problem) : NULL;
    int error = ini ? EINVAL : errno;
    keyring_t *keyring = ini ? keyring_from(ini, problem) : NULL;
    ini_destroy(&ini);
    free(text);
    errno = error;
    return keyring;
}
