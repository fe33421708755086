#include "broker/hello.h"

#include <inttypes.h>

#include "broker/descriptors.h"

static status_t check_role(const grant_t *grant, const message_t *hello, problem_t *problem)
{
    bool as_worker = bytes_are(hello->role, "worker");
    if (!as_worker && !bytes_are(hello->role, "client")) {
        problem_set(problem, "the role in hello must be client or worker");
        return STATUS_UNSUPPORTED;
    }
    if (as_worker != (grant->role == ROLE_WORKER))
        problem_set(problem, "the key %s has the role %s, so it cannot %s", grant->name,
                    role_name(grant->role), as_worker ? "serve as a worker" : "make requests");
    else if (as_worker && !value_name(hello->server, problem))
        problem_set(problem, "a worker's hello must name its server");
    else if (as_worker && !grant_covers(grant, hello->server))
        problem_set(problem, "the key %s may not serve %.*s, only: %s", grant->name,
                    BYTES_ARGS(hello->server), grant->servers);
    else
        return STATUS_OK;
    return STATUS_DENIED;
}

static bool check_room(const settings_t *settings, size_t connected, role_t role,
                       problem_t *problem)
{
    /* max_connections does not apply to workers and admins, so that clients can't lock them out. */
    int64_t most = settings->broker.max_connections;
    if (role == ROLE_CLIENT && connected >= (size_t)most)
        return FAIL(problem, "the broker has reached its max_connections of %" PRId64, most);
    return descriptors_allow(role, connected) ||
           FAIL(problem,
                "%zu connections fill the broker's limit of %zu open files. " DESCRIPTORS_ADVICE,
                connected, descriptors_limit());
}

status_t hello_check(const settings_t *settings, size_t connected, const grant_t *grant,
                     const incoming_t *incoming, problem_t *problem)
{
    const message_t *hello = &incoming->message;
    if (!grant) {
        problem_set(problem, "the key has been revoked");
        return STATUS_DENIED;
    }
    if (!incoming->well_formed || hello->type != MESSAGE_HELLO) {
        problem_set(problem, "a connection must start with a well-formed hello");
        return STATUS_BAD_QUERY;
    }
    if (hello->version < PROTOCOL_VERSION) {
        problem_set(problem, "the broker speaks version %d of the protocol", PROTOCOL_VERSION);
        return STATUS_UNSUPPORTED;
    }
    if (!check_room(settings, connected, grant->role, problem))
        return STATUS_BUSY;
    return check_role(grant, hello, problem);
}
