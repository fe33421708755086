#include "conf/keyring.h"

#include "base/runtime/alloc.h"

static const char *const role_names[] = {"client", "worker", "admin"};

const char *role_name(role_t role)
{
    return role_names[role];
}

bool role_parse(const char *name, role_t *role, problem_t *problem)
{
    for (*role = 0; *role < COUNT_OF(role_names); (*role)++)
        if (strcmp(name, role_names[*role]) == 0)
            return true;
    return FAIL(problem, "must be client, worker or admin, not \"%s\"", name);
}

grant_t grant_copy(const grant_t *grant)
{
    grant_t copy = *grant;
    copy.servers = must_copy(bytes_of(grant->servers));
    copy.clients = must_copy(bytes_of(grant->clients));
    return copy;
}

void grant_clear(grant_t *copy)
{
    free(copy->servers);
    free(copy->clients);
}

bool grant_equal(const grant_t *a, const grant_t *b)
{
    return a->role == b->role && strcmp(a->servers, b->servers) == 0 &&
           strcmp(a->clients, b->clients) == 0 && a->may_restore == b->may_restore;
}

bool grant_check_glob(bytes_t glob, problem_t *problem)
{
    if (bytes_hold(glob, '/'))
        return FAIL(problem, "cannot name a server. Limit a key's servers with --server");
    for (size_t i = 0; i < glob.size; i++)
        if ((unsigned char)glob.data[i] < ' ' || strchr("\"'", glob.data[i]))
            return FAIL(problem, "cannot hold quotes or control characters. Match those with ?");
    return glob.size || FAIL(problem, "cannot be empty");
}

bool grant_covers(const grant_t *grant, bytes_t server)
{
    return !*grant->servers || bytes_list_has(bytes_of(grant->servers), server);
}

bool grant_permits(const grant_t *grant, permission_t permission)
{
    return grant->role != ROLE_WORKER && (permission == PERMISSION_READ || grant->may_restore);
}

bytes_t grant_default_server(const grant_t *grant)
{
    bytes_t rest = bytes_of(grant->servers);
    bytes_t first = bytes_take_item(&rest);
    return first.size && !rest.size ? first : bytes_of(DEFAULT_SERVER);
}

keyring_t *keyring_new(void)
{
    return NEW(keyring_t);
}

static bool read_limits(grant_t *grant, const ini_t *ini, const char *section, problem_t *problem)
{
    const ini_entry_t *clients = ini_find(ini, section, "clients");
    const ini_entry_t *allow = ini_find(ini, section, "allow");
    if (clients && !grant_check_glob(bytes_trim(bytes_of(clients->value)), problem))
        return ini_blame(ini, clients, problem);
    grant->clients = clients ? (char *)clients->value : NULL;
    grant->may_restore = allow && bytes_list_has(bytes_of(allow->value), bytes_of("restore"));
    return true;
}

static bool read_grant(keyring_t *keyring, const ini_t *ini, const ini_entry_t *name,
                       problem_t *problem)
{
    const ini_entry_t *role = ini_require(ini, name->section, "role", problem);
    const ini_entry_t *servers = ini_require(ini, name->section, "servers", problem);
    grant_t grant;
    if (!role || !servers || !read_limits(&grant, ini, name->section, problem) ||
        !curve_key_read(ini, name->section, "public_key", &grant.public_key, problem))
        return false;
    if (!value_name(bytes_of(name->value), problem))
        return ini_blame(ini, name, problem);
    if (!role_parse(role->value, &grant.role, problem))
        return ini_blame(ini, role, problem);
    if (*servers->value && !value_list(servers->value, value_name, problem))
        return ini_blame(ini, servers, problem);
    snprintf(grant.name, sizeof grant.name, "%s", name->value);
    grant.servers = (char *)servers->value;
    keyring_add(keyring, &grant);
    return true;
}

keyring_t *keyring_from(const ini_t *ini, problem_t *problem)
{
    /* The last line shows that the file is whole, and not caught in the middle of a copy. */
    if (!ini_check_format(ini, "keys", 2, problem) || !ini_require(ini, "end", "whole", problem))
        return NULL;
    keyring_t *keyring = keyring_new();
    const ini_entry_t *entry;
    for (size_t i = 0; keyring && (entry = ini_entry(ini, i)); i++)
        if (strcmp(entry->name, "name") == 0 && !read_grant(keyring, ini, entry, problem))
            keyring_destroy(&keyring);
    return keyring;
}

void keyring_destroy(keyring_t **keyring)
{
    if (!*keyring)
        return;
    for (size_t i = 0; i < (*keyring)->count; i++)
        grant_clear(&(*keyring)->grants[i]);
    free((*keyring)->grants);
    free(*keyring);
    *keyring = NULL;
}

/* Release 0.1.0 would ignore a limit on clients, so it must refuse a file that has one. */
static int format_of(const keyring_t *keyring)
{
    for (size_t i = 0; i < keyring->count; i++)
        if (*keyring->grants[i].clients)
            return 2;
    return 1;
}

char *keyring_format(const keyring_t *keyring)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    fprintf(out, "# Who may connect. Change it with `burpmq key`.\n[Keys]\nformat = %d\n",
            format_of(keyring));
    for (size_t i = 0; i < keyring->count; i++) {
        const grant_t *grant = &keyring->grants[i];
        fprintf(out, "\n[Key %zu]\nname = %s\nrole = %s\nservers = %s\npublic_key = %s\n", i + 1,
                grant->name, role_name(grant->role), grant->servers,
                curve_key_hex(&grant->public_key).text);
        if (*grant->clients)
            ini_write_text(out, "clients", grant->clients);
        if (grant->may_restore)
            fputs("allow = restore\n", out);
    }
    fputs("\n[End]\nwhole = yes\n", out);
    fclose(out);
    return text;
}

const grant_t *keyring_by_name(const keyring_t *keyring, const char *name)
{
    for (size_t i = 0; i < keyring->count; i++)
        if (strcmp(keyring->grants[i].name, name) == 0)
            return &keyring->grants[i];
    return NULL;
}

void keyring_add(keyring_t *keyring, const grant_t *grant)
{
    keyring->grants = must_grow(keyring->grants, keyring->count, sizeof *grant);
    keyring->grants[keyring->count++] = grant_copy(grant);
}

void keyring_remove(keyring_t *keyring, const grant_t *grant)
{
    size_t index = (size_t)(grant - keyring->grants);
    grant_clear(&keyring->grants[index]);
    keyring->count--;
    memmove(&keyring->grants[index], grant + 1, (keyring->count - index) * sizeof *grant);
}
