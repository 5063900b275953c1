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

static void send_message(struct span message, int flags)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un manager = {.sun_family = AF_UNIX};
    if (!path || !path[0] || strlen(path) > sizeof(manager.sun_path))
        return;
    memcpy(manager.sun_path, path, strlen(path));
    if (path[0] == '@')
        manager.sun_path[0] = '\0';

    /* Kept open, so that the watchdog is still fed when clients have taken every descriptor. */
    static int fd = -1;
    if (fd < 0) {
        fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 2}, sizeof(struct timeval));
    }
    if (sendto(fd, message.data, message.length, flags | MSG_NOSIGNAL, (struct sockaddr *)&manager,
               (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path))) < 0)
        log_warning("notify_failed", "cannot reach the service manager at %s: %s", path,
                    strerrordesc_np(errno));
}

void notify_feed_watchdog(void)
{
    send_message(SPAN("WATCHDOG=1"), MSG_DONTWAIT);
}

void notify_send(const char *format, ...)
{
    struct text message = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    send_message(text_span(&message), 0);
    text_free(&message);
}
