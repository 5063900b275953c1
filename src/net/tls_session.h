/* TLS over one non-blocking socket. Private to net; only its loop's thread may call. */
#pragma once

#include "net/conn.h"

/* A new OpenSSL connection on `context`, in the context's role, or NULL. It keeps what it needs alive. */
struct ssl_st *tls_context_connection(struct tls_context *context);

/* `server_name` is NULL on the accepting side. Returns NULL when OpenSSL refuses. The socket stays the
 * caller's. */
struct tls_session *tls_session_new(struct tls_context *context, int fd, const char *server_name);

/* Input that has already left the socket is invisible to the loop. While the session holds some and is
 * watched, on_input runs once a turn. A session must be attached before it is used. */
void tls_session_attach(struct tls_session *session, struct conn *conn, void (*on_input)(struct conn *conn));
void tls_session_watch(struct tls_session *session, bool watched);
bool tls_session_holds_input(const struct tls_session *session);

/* 0 when done, CONN_FAILED, or the event to wait for. */
unsigned tls_session_handshake(struct tls_session *session);
bool tls_session_heard_peer(const struct tls_session *session);

/* As conn_read and conn_write. */
ssize_t tls_session_read(struct tls_session *session, char *into, size_t room);
ssize_t tls_session_write(struct tls_session *session, const struct iovec *parts, int count);

/* Empty unless the session has failed. */
const char *tls_session_failure(const struct tls_session *session);

/* When `polite`, tells the peer first, if the socket has room. */
void tls_session_free(struct tls_session *session, bool polite);
