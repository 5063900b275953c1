#include "net/conn.h"

#include "base/log.h"
#include "net/socket.h"
#include "net/tls_session.h"

#include <errno.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <unistd.h>

_Static_assert((int)CONN_READABLE == UV_READABLE && (int)CONN_WRITABLE == UV_WRITABLE,
               "events pass to and from libuv as they are");

enum phase {
    PHASE_OPEN,
    PHASE_ENDING, /* the socket has failed, and the owner is reading what came before that */
    PHASE_CONNECTING,
    PHASE_DIALED_HANDSHAKE,
    PHASE_ACCEPTED_HANDSHAKE,
    PHASE_OVER,
};

static void on_poll(uv_poll_t *poll, int status, int ready);

static void poll_for(struct conn *conn, unsigned events)
{
    if (events == conn->polled)
        return;
    conn->polled = (uint8_t)events;
    uv_poll_start(&conn->poll, (int)events, on_poll);
}

static void fail(struct conn *conn)
{
    /* A load balancer's check connects and leaves, which is not worth a line. */
    if (conn->phase == PHASE_ACCEPTED_HANDSHAKE && tls_session_heard_peer(conn->tls))
        log_warning("tls_refused", "client %s on %s: %s", conn_peer(conn).string, conn_local(conn).string,
                    conn_error(conn));
    conn->phase = PHASE_OVER;
    poll_for(conn, 0);
    if (conn->tls)
        tls_session_watch(conn->tls, false);
    conn->on_event(conn, CONN_FAILED);
}

static void on_held_input(struct conn *conn)
{
    conn->on_event(conn, CONN_READABLE);
}

void conn_want(struct conn *conn, unsigned events)
{
    if (events == conn->wanted)
        return;
    conn->wanted = (uint8_t)events;
    if (conn->phase > PHASE_ENDING)
        return;
    if (conn->tls)
        tls_session_watch(conn->tls, events & CONN_READABLE);
    /* A pause in reading often ends before more input comes, so the kernel hears of it only then. */
    if ((events | CONN_READABLE) != conn->polled)
        poll_for(conn, events);
}

static void establish(struct conn *conn)
{
    bool dialed = conn->phase != PHASE_ACCEPTED_HANDSHAKE;
    unsigned awaited = conn->tls ? tls_session_handshake(conn->tls) : 0;
    if (awaited == CONN_FAILED) {
        fail(conn);
        return;
    }
    if (awaited) {
        conn->phase = dialed ? PHASE_DIALED_HANDSHAKE : PHASE_ACCEPTED_HANDSHAKE;
        poll_for(conn, awaited);
        return;
    }
    conn->phase = PHASE_OPEN;
    poll_for(conn, conn->wanted);
    if (conn->tls)
        tls_session_watch(conn->tls, conn->wanted & CONN_READABLE);
    if (dialed)
        conn->on_event(conn, CONN_WRITABLE);
}

/* Dialing a closed local port can draw that same port as the source. Requests would come back as replies. */
static bool reached_itself(const struct conn *conn)
{
    struct address local = socket_local_address(conn->fd);
    struct address peer = socket_peer_address(conn->fd);
    return local.port && address_equals(&local, &peer);
}

static bool has_unread_input(const struct conn *conn)
{
    int queued = 0;
    return (conn->tls && tls_session_holds_input(conn->tls)) ||
           (ioctl(conn->fd, FIONREAD, &queued) == 0 && queued > 0);
}

/* A server's last words often say why it hung up. */
static void wind_down(struct conn *conn)
{
    if (!(conn->wanted & CONN_READABLE) || !has_unread_input(conn)) {
        fail(conn);
        return;
    }
    conn->phase = PHASE_ENDING;
    poll_for(conn, CONN_READABLE);
    conn->on_event(conn, CONN_READABLE);
}

static void on_socket_error(struct conn *conn)
{
    int error = 0;
    getsockopt(conn->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    if (!conn->error)
        conn->error = error ? error : ECONNRESET;
    conn->polled = 0; /* libuv has stopped the handle */
    if (conn->phase <= PHASE_ENDING) {
        wind_down(conn);
        return;
    }
    /* An alert that is still in the socket explains a failed handshake better than the reset does. */
    if (conn->phase != PHASE_CONNECTING)
        tls_session_handshake(conn->tls);
    fail(conn);
}

static void on_poll(uv_poll_t *poll, int status, int ready)
{
    struct conn *conn = CONTAINER_OF(poll, struct conn, poll);
    if (UNLIKELY(status < 0)) {
        on_socket_error(conn);
    } else if (LIKELY(conn->phase == PHASE_OPEN)) {
        unsigned events = (unsigned)ready & conn->wanted;
        if (UNLIKELY(events != (unsigned)ready || !events))
            poll_for(conn, conn->wanted);
        if (events)
            conn->on_event(conn, events);
    } else if (conn->phase == PHASE_ENDING) {
        wind_down(conn);
    } else if (conn->phase == PHASE_CONNECTING && reached_itself(conn)) {
        conn->error = ECONNREFUSED;
        fail(conn);
    } else {
        establish(conn);
    }
}

static int give_up(struct conn *conn, int error)
{
    if (conn->tls)
        tls_session_free(conn->tls, false);
    if (conn->fd >= 0)
        close(conn->fd);
    *conn = (struct conn){.fd = -1, .error = error, .phase = PHASE_OVER};
    return error;
}

static int begin(struct conn *conn, uv_loop_t *loop, enum phase phase)
{
    int status = uv_poll_init(loop, &conn->poll, conn->fd);
    if (status != 0)
        return give_up(conn, -status);
    if (conn->tls)
        tls_session_attach(conn->tls, conn, on_held_input);
    conn->phase = (uint8_t)phase;
    conn->wanted = CONN_READABLE;
    poll_for(conn, phase == PHASE_CONNECTING ? CONN_WRITABLE : CONN_READABLE);
    return 0;
}

int conn_adopt(struct conn *conn, uv_loop_t *loop, int fd, struct tls_context *tls, conn_callback *on_event)
{
    *conn = (struct conn){.fd = fd, .on_event = on_event, .tls = tls ? tls_session_new(tls, fd, NULL) : NULL};
    if (tls && !conn->tls)
        return give_up(conn, ENOMEM);
    return begin(conn, loop, tls ? PHASE_ACCEPTED_HANDSHAKE : PHASE_OPEN);
}

int conn_dial(struct conn *conn, uv_loop_t *loop, const struct endpoint *endpoint, conn_callback *on_event)
{
    *conn = (struct conn){.fd = -1, .on_event = on_event};
    if (endpoint->length == 0)
        return give_up(conn, EDESTADDRREQ);
    conn->fd = socket_open(endpoint);
    if (conn->fd < 0)
        return give_up(conn, errno);
    if (endpoint->tls) {
        conn->tls = tls_session_new(endpoint->tls, conn->fd, endpoint->server_name);
        if (!conn->tls)
            return give_up(conn, EINVAL);
    }
    if (endpoint->socket_address.ss_family != AF_UNIX)
        socket_tune(conn->fd);
    if (connect(conn->fd, (const struct sockaddr *)&endpoint->socket_address, endpoint->length) != 0 &&
        errno != EINPROGRESS)
        return give_up(conn, errno);
    return begin(conn, loop, PHASE_CONNECTING);
}

bool conn_is_shortage(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS;
}

static ssize_t classify_errno(struct conn *conn)
{
    if (errno == EAGAIN || errno == EINTR)
        return CONN_AGAIN;
    if (!conn->error)
        conn->error = errno;
    return CONN_BROKEN;
}

static ssize_t while_not_open(const struct conn *conn)
{
    return conn->phase == PHASE_OVER ? CONN_BROKEN : CONN_AGAIN;
}

ssize_t conn_read(struct conn *conn, char *into, size_t room)
{
    if (UNLIKELY(conn->phase > PHASE_ENDING))
        return while_not_open(conn);
    ssize_t got = conn->tls ? tls_session_read(conn->tls, into, room) : recv(conn->fd, into, room, 0);
    if (LIKELY(got > 0))
        return got;
    if (got == 0)
        return conn->error ? CONN_BROKEN : 0;
    return conn->tls ? got : classify_errno(conn);
}

ssize_t conn_write(struct conn *conn, const struct iovec *parts, int count)
{
    if (UNLIKELY(conn->phase > PHASE_ENDING))
        return while_not_open(conn);
    if (conn->tls)
        return tls_session_write(conn->tls, parts, count);
    ssize_t written = 0;
    if (count == 1) {
        written = send(conn->fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL);
    } else {
        struct msghdr message = {.msg_iov = (struct iovec *)parts,
                                 .msg_iovlen = (size_t)LESSER(count, IOV_MAX)};
        written = sendmsg(conn->fd, &message, MSG_NOSIGNAL);
    }
    return LIKELY(written >= 0) ? written : classify_errno(conn);
}

bool conn_is_opening(const struct conn *conn)
{
    return conn->phase > PHASE_ENDING && conn->phase != PHASE_OVER;
}

const char *conn_error(const struct conn *conn)
{
    if (conn->tls && tls_session_failure(conn->tls)[0])
        return tls_session_failure(conn->tls);
    return conn->error ? strerrordesc_np(conn->error) : "the peer closed the connection";
}

struct address_text conn_peer(const struct conn *conn)
{
    /* A unix client has no name of its own. Redis shows the listener's path, too. */
    struct address peer = socket_peer_address(conn->fd);
    if (peer.host[0])
        return address_format(&peer);
    struct address local = socket_local_address(conn->fd);
    return local.port ? (struct address_text){"unknown"} : address_format(&local);
}

struct address_text conn_local(const struct conn *conn)
{
    struct address local = socket_local_address(conn->fd);
    return address_format(&local);
}

static void on_poll_closed(uv_handle_t *handle)
{
    struct conn *conn = CONTAINER_OF(handle, struct conn, poll);
    if (conn->on_closed)
        conn->on_closed(conn);
}

static void release(struct conn *conn, bool polite, void (*on_closed)(struct conn *conn))
{
    if (conn->tls)
        tls_session_free(conn->tls, polite && !conn->error);
    conn->tls = NULL;
    conn->on_closed = on_closed;
    conn->phase = PHASE_OVER;
    uv_close((uv_handle_t *)&conn->poll, on_poll_closed);
    close(conn->fd);
    conn->fd = -1;
}

void conn_close(struct conn *conn, void (*on_closed)(struct conn *conn))
{
    release(conn, true, on_closed);
}

void conn_abort(struct conn *conn, void (*on_closed)(struct conn *conn))
{
    setsockopt(conn->fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    release(conn, false, on_closed);
}
