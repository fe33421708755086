/* burp's server writes each reply in several small pieces and leaves Nagle's algorithm on, so the
 * second piece waits for the first to be acknowledged, which Linux delays by 40 ms. Asking for a
 * quick acknowledgement after each read removes that wait; the request doesn't last, so it is
 * made every time. A restore also sends its own messages in pieces, so Nagle's algorithm is turned
 * off at this end. */
#undef _FORTIFY_SOURCE /* which defines read */

#include "worker/burp/shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <unistd.h>

ssize_t read(int fd, void *buf, size_t nbytes)
{
    static ssize_t (*real_read)(int, void *, size_t);
    static bool announced;
    if (!real_read)
        real_read = (ssize_t(*)(int, void *, size_t))dlsym(RTLD_NEXT, "read");

    ssize_t size = real_read(fd, buf, nbytes);
    int error = errno;
    if (size > 0 && fd != STDIN_FILENO &&
        setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int)) == 0 && !announced) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        announced = write(STDERR_FILENO, SHIM_ANNOUNCEMENT "\n", sizeof SHIM_ANNOUNCEMENT) != 0;
    }
    errno = error;
    return size;
}
