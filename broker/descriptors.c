#include "broker/descriptors.h"

#include <sys/resource.h>

/* How many descriptors must be left. The broker's own files take about 30. Clients are refused
 * first, then admins, and workers last. */
enum { SCARCE = 48 };
static const size_t spare_for[] = {[ROLE_CLIENT] = 96, [ROLE_ADMIN] = 80, [ROLE_WORKER] = 64};

size_t descriptors_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? (size_t)limit.rlim_cur : SIZE_MAX;
}

/* Under a very low limit, half of the descriptors may still be used. */
static bool leaves(size_t used, size_t spare)
{
    size_t limit = descriptors_limit();
    return used + MIN(spare, limit / 2) < limit;
}

bool descriptors_allow(role_t role, size_t connected)
{
    return leaves(connected, spare_for[role]);
}

bool descriptors_are_scarce(size_t sockets)
{
    return !leaves(sockets, SCARCE);
}
