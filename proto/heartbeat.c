#include "proto/heartbeat.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#define QUIET SECONDS(1)
#define REPLY_TIMEOUT SECONDS(2)

nanos_t heartbeat_due(const heartbeat_t *heartbeat)
{
    return heartbeat->since + (heartbeat->pinged ? REPLY_TIMEOUT : QUIET);
}

static bool bytes_are_arriving(int fd)
{
    struct tcp_info info;
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           MILLISECONDS(info.tcpi_last_data_recv) < REPLY_TIMEOUT;
}

heartbeat_verdict_t heartbeat_check(heartbeat_t *heartbeat, int fd, nanos_t now)
{
    if (now < heartbeat_due(heartbeat))
        return HEARTBEAT_FINE;
    if (heartbeat->pinged && !bytes_are_arriving(fd))
        return HEARTBEAT_DEAD;
    *heartbeat = (heartbeat_t){.since = now, .pinged = true};
    return HEARTBEAT_SEND_PING;
}
