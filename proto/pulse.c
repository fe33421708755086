#include "proto/pulse.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#define QUIET SECONDS(1)
#define PATIENCE SECONDS(2)

nanos_t pulse_due(const pulse_t *pulse)
{
    return pulse->since + (pulse->pinged ? PATIENCE : QUIET);
}

static bool bytes_are_arriving(int fd)
{
    struct tcp_info info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           MILLISECONDS(info.tcpi_last_data_recv) < PATIENCE;
}

pulse_verdict_t pulse_check(pulse_t *pulse, int fd, nanos_t now)
{
    if (now < pulse_due(pulse))
        return PULSE_FINE;
    if (pulse->pinged && !bytes_are_arriving(fd))
        return PULSE_DEAD;
    *pulse = (pulse_t){.since = now, .pinged = true};
    return PULSE_SEND_PING;
}
