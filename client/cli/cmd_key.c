/* burpmq key add, revoke and list. They work on state_dir, and need no running broker. */
#include <libgen.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "client/cli/command.h"
#include "client/cli/fleet.h"
#include "client/cli/grid.h"
#include "client/cli/setup.h"
#include "conf/state_dir.h"

static exit_code_t give_up(exit_code_t code, const problem_t *problem)
{
    output_note("%s", problem->text);
    return code;
}

static bool read_grant(const options_t *options, grant_t *grant, problem_t *problem)
{
    const char *name = options->words[0], *role = options->value[OPTION_ROLE];
    if (!value_name(bytes_of(name), problem))
        return FAIL(problem, "a key's name %s", problem->text);
    snprintf(grant->name, sizeof grant->name, "%s", name);
    if (!role)
        return FAIL(problem, "key add needs --role client, worker or admin");
    if (!role_parse(role, &grant->role, problem))
        return FAIL(problem, "--role %s", problem->text);
    grant->servers = options->value[OPTION_SERVER] ? options->value[OPTION_SERVER] : "";
    return strlen(grant->servers) <= INI_VALUE_MAX ||
           FAIL(problem, "the names after --server come to more than %d bytes", INI_VALUE_MAX);
}

static bool read_limits(const options_t *options, grant_t *grant, problem_t *problem)
{
    const char *allow = options->value[OPTION_ALLOW];
    grant->clients = options->value[OPTION_CLIENT];
    grant->may_restore = allow != NULL;
    if (grant->role == ROLE_WORKER && (allow || grant->clients))
        return FAIL(problem, "--client and --allow are for keys that ask, not for a worker's");
    if (allow && strcmp(allow, "restore") != 0)
        return FAIL(problem, "--allow must be restore, not \"%s\"", allow);
    if (grant->clients && !value_list(grant->clients, grant_check_glob, problem))
        return FAIL(problem, "--client %s", problem->text);
    return bytes_of(grant->clients).size <= INI_VALUE_MAX - 2 ||
           FAIL(problem, "the globs after --client come to more than %d bytes", INI_VALUE_MAX - 2);
}

static bool check_endpoints(const char *endpoints, problem_t *problem)
{
    size_t count = 0;
    for (bytes_t rest = bytes_of(endpoints); rest.size; bytes_take_item(&rest))
        count++;
    return count <= BROKERS_MAX ||
           FAIL(problem, "--endpoint is given %zu times, and the limit is %d", count, BROKERS_MAX);
}

static bool read_owner(const char *name, owner_t *owner, problem_t *problem)
{
    const struct passwd *user = getpwnam(name);
    if (!user)
        return FAIL(problem, "--owner: no user is named \"%s\"", name);
    bool root = geteuid() == 0;
    *owner = (owner_t){user->pw_uid, root ? user->pw_gid : (gid_t)-1};
    return root || user->pw_uid == geteuid() ||
           FAIL(problem, "--owner: only root can give a file to %s. Use sudo", name);
}

static bool check_unused(const char *path, problem_t *problem)
{
    return lstat(path, &(struct stat){0}) != 0 ||
           FAIL(problem, "%s exists. Remove it, or name another file with --out", path);
}

static bool check_out(const char *path, const settings_t *settings, problem_t *problem)
{
    if (!path)
        return FAIL(problem, "key add needs --out FILE, for the credentials");
    char *copy = must_copy(bytes_of(path));
    const char *directory = dirname(copy);
    /* state_dir may not exist yet. */
    bool writable =
        strcmp(directory, settings->broker.state_dir) == 0 || access(directory, W_OK | X_OK) == 0;
    if (!writable)
        file_explain(problem, "write", path);
    free(copy);
    return writable && check_unused(path, problem);
}

static bool is_loopback(const char *endpoint)
{
    bytes_t text = bytes_of(endpoint);
    return bytes_start_with(text, "tcp://127.") || bytes_start_with(text, "tcp://localhost:") ||
           bytes_start_with(text, "tcp://[::1]:");
}

/* Reads the file back, since the endpoints in it need not be those that were given. */
static bool announce(const grant_t *grant, const char *path, problem_t *problem)
{
    credentials_t credentials;
    bool done = credentials_load(&credentials, path, problem);
    if (done) {
        printf("Added the %s key %s. Its credentials are in ", role_name(grant->role), grant->name);
        output_text(bytes_of(path));
        putchar('\n');
        bool local = true;
        for (size_t i = 0; i < credentials.broker_count; i++)
            local &= is_loopback(credentials.brokers[i].endpoint);
        if (local && output_flush())
            output_note("they work only on this host, since %s is loopback. For another, give "
                        "--endpoint",
                        credentials.brokers[0].endpoint);
    }
    credentials_wipe(&credentials);
    return done;
}

/* A worker's key that is limited to no server may serve any, and only the broker knows which. */
static bool broker_knows(const settings_t *settings, const char *server)
{
    char *path = must_format("%s/" STATE_DIR_ADMIN, settings->broker.state_dir);
    burpmq_t *mq = burpmq_open(path, NULL);
    answer_t status = {0};
    bool knows = false;
    if (mq && burpmq_set_timeout(mq, 1) == 0)
        JSON_FOREACH(entry, fleet_servers(&status, mq))
            knows |= fleet_includes(entry, server);
    answer_clear(&status);
    burpmq_close(&mq);
    free(path);
    return knows;
}

static bool is_known_server(const settings_t *settings, const keyring_t *keyring, const char *name)
{
    bool known = settings->global.pool > 0 && strcmp(settings->worker.server, name) == 0;
    bool any_may_serve = false;
    for (const grant_t *grant = keyring->grants; grant < keyring->grants + keyring->count;
         grant++) {
        if (grant->role != ROLE_WORKER)
            continue;
        known |= bytes_list_has(bytes_of(grant->servers), bytes_of(name));
        any_may_serve |= !*grant->servers;
    }
    return known || (any_may_serve && broker_knows(settings, name));
}

/* This may wait for the broker, so call it without state_dir's lock. */
static void warn_of_unknown_servers(const settings_t *settings, const char *servers)
{
    keyring_t *keyring = state_dir_read_keyring(settings, &(problem_t){0});
    for (bytes_t rest = bytes_of(servers); keyring && rest.size;) {
        char *name = must_copy(bytes_take_item(&rest));
        if (!is_known_server(settings, keyring, name))
            output_note("--server \"%s\" matches no server yet. `burpmq status` lists them", name);
        free(name);
    }
    keyring_destroy(&keyring);
}

static bool issue(const options_t *options, const settings_t *settings, problem_t *problem)
{
    const char *path = options->value[OPTION_OUT], *user = options->value[OPTION_OWNER];
    const char *endpoints = options->value[OPTION_ENDPOINT];
    grant_t grant = {0};
    owner_t owner;
    if (!read_grant(options, &grant, problem) || !read_limits(options, &grant, problem) ||
        !check_endpoints(endpoints, problem) || (user && !read_owner(user, &owner, problem)) ||
        !check_out(path, settings, problem))
        return false;

    const char *directory = settings->broker.state_dir;
    bool is_new = access(directory, F_OK) != 0;
    state_dir_t *state = state_dir_open(settings, true, problem);
    if (state && is_new && geteuid() == 0)
        output_note("made %s for root. If the broker runs as another user, chown -R it", directory);

    /* Check again under the lock, because opening a new state_dir creates files in it. */
    bool done = state && check_unused(path, problem) &&
                state_dir_issue(state, grant, endpoints, path, user ? &owner : NULL, problem);
    state_dir_close(&state);
    if (done && grant.role != ROLE_WORKER)
        warn_of_unknown_servers(settings, grant.servers);
    return done && announce(&grant, path, problem);
}

static exit_code_t add(const options_t *options, burpmq_t *mq)
{
    problem_t problem;
    settings_t *settings = setup_settings(options, &problem);
    bool done = settings && issue(options, settings, &problem);
    settings_destroy(&settings);
    return done ? CODE_DONE : give_up(CODE_BAD_USAGE, &problem);
}

static exit_code_t give_up_on_state_dir(const settings_t *settings, const problem_t *problem)
{
    output_note("%s", problem->text);
    if (settings)
        output_note("keys are made by the broker's first start or by `key add`. Name the "
                    "broker's configuration with -c, and be its user or root");
    return CODE_BAD_USAGE;
}

static exit_code_t revoke_key(const options_t *options, burpmq_t *mq)
{
    const char *name = options->words[0];
    problem_t problem;
    settings_t *settings = setup_settings(options, &problem);
    state_dir_t *state = settings ? state_dir_open(settings, false, &problem) : NULL;
    bool known = state && keyring_by_name(state_dir_keyring(state), name);
    exit_code_t code = CODE_DONE;
    if (!state)
        code = give_up_on_state_dir(settings, &problem);
    else if (state_dir_revoke(state, name, &problem))
        printf("Revoked the key %s.\n", name);
    else
        code = give_up(known ? CODE_BAD_USAGE : CODE_NOT_FOUND, &problem);
    state_dir_close(&state);
    settings_destroy(&settings);
    return code;
}

static void print_table(const keyring_t *keyring)
{
    grid_t *grid = grid_new("NAME,ROLE,SERVERS,CLIENTS,RESTORE,PUBLIC KEY");
    for (size_t i = 0; i < keyring->count; i++) {
        const grant_t *grant = &keyring->grants[i];
        grid_add(grid, grant->name);
        grid_add(grid, role_name(grant->role));
        grid_add(grid, *grant->servers ? grant->servers : "(all)");
        grid_add(grid, *grant->clients ? grant->clients : "(all)");
        grid_add(grid, grant->may_restore ? "yes" : "no");
        grid_add(grid, curve_key_hex(&grant->public_key).text);
    }
    grid_print(&grid);
}

/* An empty list stands for all, and is null. */
static void print_list(const char *name, const char *list)
{
    printf(",\"%s\":%s", name, *list ? "[" : "null");
    for (bytes_t rest = bytes_of(list); rest.size;) {
        output_string(bytes_take_item(&rest));
        putchar(rest.size ? ',' : ']');
    }
}

static void print_json(const keyring_t *keyring)
{
    fputs("{\"keys\":[", stdout);
    for (size_t i = 0; i < keyring->count; i++) {
        const grant_t *grant = &keyring->grants[i];
        printf("%s{\"name\":\"%s\",\"role\":\"%s\",\"public_key\":\"%s\"", i ? "," : "",
               grant->name, role_name(grant->role), curve_key_hex(&grant->public_key).text);
        print_list("servers", grant->servers);
        print_list("clients", grant->clients);
        printf(",\"allow\":[%s]}", grant->may_restore ? "\"restore\"" : "");
    }
    puts("]}");
}

static exit_code_t list(const options_t *options, burpmq_t *mq)
{
    problem_t problem;
    settings_t *settings = setup_settings(options, &problem);
    keyring_t *keyring = settings ? state_dir_read_keyring(settings, &problem) : NULL;
    exit_code_t code = CODE_DONE;
    if (!keyring)
        code = give_up_on_state_dir(settings, &problem);
    else if (options->value[OPTION_JSON])
        print_json(keyring);
    else
        print_table(keyring);
    keyring_destroy(&keyring);
    settings_destroy(&settings);
    return code;
}

const command_t command_key_add = {
    .name = "key add",
    .arguments = "NAME",
    .least = 1,
    .most = 1,
    .summary = "make a key and write its credentials",
    .details = "Makes a key in state_dir, and writes its credentials to --out, with mode 0600.\n"
               "--role and --out are required. A client's key asks questions, and a worker's\n"
               "answers them. An admin's key asks, and also sees who is connected.\n\n"
               "--server limits the key to some servers, and --client to some burp clients. Both\n"
               "may be repeated. No key may restore files without --allow restore. Without\n"
               "--endpoint, the credentials name the first address in `listen`.",
    .examples = "key add web --role client --owner burpui --out /etc/burp/web.creds\n"
                "key add lyon --role worker --server lyon --out lyon.creds",
    .options = WITH(ROLE) | WITH(OUT) | WITH(SERVER) | WITH(ENDPOINT) | WITH(OWNER) | WITH(CLIENT) |
               WITH(ALLOW),
    .run = add,
};

const command_t command_key_revoke = {
    .name = "key revoke",
    .arguments = "NAME",
    .least = 1,
    .most = 1,
    .summary = "revoke a key, and end its connections",
    .details = "Removes a key from state_dir. A running broker ends its connections within 2 s.",
    .examples = "key revoke web",
    .run = revoke_key,
};

const command_t command_key_list = {
    .name = "key list",
    .arguments = "",
    .summary = "list the keys",
    .details = "Lists the keys in state_dir, with their roles and limits. No secret is shown.",
    .examples = "key list",
    .options = WITH(JSON),
    .run = list,
};
