#include "fleet/notify.h"

#include "base/log.h"
#include "net/listener.h"

#include <errno.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define FIRST_ACTIVATED_FD 3

static int environment_number(const char *name, int otherwise)
{
    const char *written = getenv(name);
    int64_t value = 0;
    bool valid = written && span_to_integer(span_of(written), &value) && value >= 0;
    return valid ? (int)LESSER(value, INT_MAX) : otherwise;
}

void notify_inherit_sockets(void)
{
    if (environment_number("LISTEN_PID", 0) != getpid())
        return;
    int count = environment_number("LISTEN_FDS", 0);
    for (int i = 0; i < count; i++) {
        if (!listener_inherit(FIRST_ACTIVATED_FD + i, true)) {
            log_warning("socket_unused",
                        "descriptor %d from the service manager is no listening stream socket; use "
                        "ListenStream with Accept=no",
                        FIRST_ACTIVATED_FD + i);
            return;
        }
    }
}

uint64_t notify_watchdog_timeout(void)
{
    if (environment_number("WATCHDOG_PID", getpid()) != getpid())
        return 0;
    return (uint64_t)environment_number("WATCHDOG_USEC", 0) / 1000;
}

void notify_send(const char *format, ...)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un manager = {.sun_family = AF_UNIX};
    if (!path || !path[0] || strlen(path) > sizeof(manager.sun_path))
        return;
    memcpy(manager.sun_path, path, strlen(path));
    if (path[0] == '@')
        manager.sun_path[0] = '\0';

    struct text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);

    /* Kept open, so that the watchdog is still fed when clients have taken every descriptor. */
    static int fd = -1;
    if (fd < 0)
        fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || sendto(fd, message.data, message.length, MSG_NOSIGNAL, (struct sockaddr *)&manager,
                         (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path))) < 0)
        log_warning("notify_failed", "cannot reach the service manager at %s: %s", path,
                    strerrordesc_np(errno));
    text_free(&message);
}
