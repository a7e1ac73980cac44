/* A preload for a dry run. Its servers answer with garbage, so they listen only on loopback. Its
 * weights are never looked at, so they are not read in advance. */
#include <netinet/in.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static int option(int socket, int level, int name)
{
    int value = 0;
    getsockopt(socket, level, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* An IPv6 socket that also takes IPv4 is most often reached at 127.0.0.1. */
static void confine_6(int socket, struct in6_addr *address)
{
    static const struct in6_addr mapped = {{{[10] = 0xff, 0xff, 127, 0, 0, 1}}};
    if (!IN6_IS_ADDR_LOOPBACK(address))
        *address = option(socket, IPPROTO_IPV6, IPV6_V6ONLY) ? in6addr_loopback : mapped;
}

int bind(int socket, __CONST_SOCKADDR_ARG given, socklen_t size)
{
    union {
        struct sockaddr any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
        struct sockaddr_storage storage;
    } address = {0};
    if (!given.__sockaddr__ || size > sizeof address ||
        option(socket, SOL_SOCKET, SO_TYPE) != SOCK_STREAM)
        return (int)syscall(SYS_bind, socket, given.__sockaddr__, size);
    memcpy(&address, given.__sockaddr__, size);
    if (address.any.sa_family == AF_INET6)
        confine_6(socket, &address.six.sin6_addr);
    else if (address.any.sa_family == AF_INET &&
             ntohl(address.four.sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET)
        address.four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return (int)syscall(SYS_bind, socket, &address, size);
}

void *mmap(void *address, size_t size, int access, int flags, int file, off_t offset)
{
    flags &= flags & MAP_ANONYMOUS ? ~0 : ~MAP_POPULATE;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mmap, address, size, access, flags, file, offset);
}

int posix_madvise(void *address, size_t size, int advice)
{
    return advice == POSIX_MADV_WILLNEED || advice == POSIX_MADV_DONTNEED
               ? 0
               : madvise(address, size, advice);
}
