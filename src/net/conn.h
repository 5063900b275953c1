/* One non-blocking stream socket, plain or TLS, embedded in its owner. Only its loop's thread may touch it.
 * The owner does the reading and writing, so that it can batch both; an unchanged interest costs no system
 * call. The process must ignore SIGPIPE, because OpenSSL writes with write(). */
#pragma once

#include "base/address.h"
#include "net/tls.h"

#include <sys/socket.h>
#include <sys/uio.h>
#include <uv.h>

/* Somewhere to connect to. A plain value, except that `tls` is borrowed. */
struct endpoint {
    struct sockaddr_storage socket_address;
    socklen_t length; /* 0 while the name is unresolved */
    struct tls_context *tls;
    char server_name[ADDRESS_HOST_SIZE]; /* what the certificate must name */
};

/* Fills the socket address from an IP literal or a unix path. False for a host name, which needs resolving.
 */
bool endpoint_from_literal(struct endpoint *endpoint, const struct address *address);
bool endpoint_same_socket(const struct endpoint *a, const struct endpoint *b);
struct address_text endpoint_format(const struct endpoint *endpoint);
struct address endpoint_address(const struct endpoint *endpoint);

enum conn_event {
    CONN_READABLE = 1 << 0,
    CONN_WRITABLE = 1 << 1,
    CONN_FAILED = 1 << 2, /* comes alone, after a reader has had what was received; the owner must close */
};

struct conn;
typedef void conn_callback(struct conn *conn, unsigned events);

struct conn {
    uv_poll_t poll;
    conn_callback *on_event;
    void (*on_closed)(struct conn *conn);
    struct tls_session *tls; /* NULL when plain */
    int fd;
    int error;
    uint8_t wanted;
    uint8_t polled;
    uint8_t phase;
};

/* Takes over an accepted, non-blocking socket and wants to read. `tls` may be NULL. Returns 0, or an errno
 * after closing the socket, and then the conn needs no conn_close. No event comes before the handshake is
 * over. */
int conn_adopt(struct conn *conn, uv_loop_t *loop, int fd, struct tls_context *tls, conn_callback *on_event);

/* Returns 0 or an errno, as conn_adopt. The first event is CONN_WRITABLE once connected and past any TLS
 * handshake, or CONN_FAILED; from then it wants to read. There is no timeout here. */
int conn_dial(struct conn *conn, uv_loop_t *loop, const struct endpoint *endpoint, conn_callback *on_event);

/* Whether such an errno means that this process is short of descriptors or memory, whatever the peer's state.
 */
bool conn_is_shortage(int error);

/* Which of CONN_READABLE and CONN_WRITABLE to report, level-triggered. */
void conn_want(struct conn *conn, unsigned events);

#define CONN_AGAIN ((ssize_t)-1)
#define CONN_BROKEN ((ssize_t)-2)

/* Room for one whole TLS record. Less works too, at the cost of more turns of the loop. */
#define CONN_MIN_READ ((size_t)16384)

/* The bytes moved, CONN_AGAIN or CONN_BROKEN. Reading gives 0 at the end of the stream. After a short write,
 * offer the unwritten bytes again, with or without more behind them. */
ssize_t conn_read(struct conn *conn, char *into, size_t room);
ssize_t conn_write(struct conn *conn, const struct iovec *parts, int count);

/* Whether it has yet to connect or to finish its TLS handshake. */
bool conn_is_opening(const struct conn *conn);

/* Why it failed or broke. Valid until it is closed. */
const char *conn_error(const struct conn *conn);
struct address_text conn_peer(const struct conn *conn);
struct address_text conn_local(const struct conn *conn);

/* No event follows. The memory must live until on_closed, which runs later in the loop. conn_abort resets the
 * connection, so that the kernel sends none of what it still holds. */
void conn_close(struct conn *conn, void (*on_closed)(struct conn *conn));
void conn_abort(struct conn *conn, void (*on_closed)(struct conn *conn));
