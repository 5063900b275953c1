#include "net/tls_session.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#define RECORD_SIZE ((size_t)SSL3_RT_MAX_PLAIN_LENGTH)

struct tls_session {
    SSL *ssl;
    uv_idle_t wake;
    struct conn *conn;
    void (*on_input)(struct conn *conn);
    bool watched;
    bool holds_input; /* bytes, the end of the stream or a failure */
    struct text failure;
};

static bool expect_server(SSL *ssl, const char *name)
{
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name))
        return true;
    /* OpenSSL takes an empty name to mean that any will do. */
    if (!name[0])
        return SSL_get_verify_mode(ssl) == SSL_VERIFY_NONE;

    /* A final dot is for the resolver; certificates and SNI have none. */
    char host[ADDRESS_HOST_SIZE] = {0};
    size_t length = strnlen(name, sizeof(host) - 1);
    memcpy(host, name, name[length - 1] == '.' ? length - 1 : length);
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return host[0] && host[0] != '.' && SSL_set1_host(ssl, host) && SSL_set_tlsext_host_name(ssl, host);
}

struct tls_session *tls_session_new(struct tls_context *context, int fd, const char *server_name)
{
    SSL *ssl = tls_context_connection(context);
    bool ready = ssl && SSL_set_fd(ssl, fd) && (!server_name || expect_server(ssl, server_name));
    ERR_clear_error();
    if (!ready) {
        SSL_free(ssl);
        return NULL;
    }
    struct tls_session *session = allocate_zeroed(1, sizeof(*session));
    session->ssl = ssl;
    return session;
}

void tls_session_attach(struct tls_session *session, struct conn *conn, void (*on_input)(struct conn *conn))
{
    session->conn = conn;
    session->on_input = on_input;
    uv_idle_init(conn->poll.loop, &session->wake);
}

static void on_wake(uv_idle_t *wake)
{
    struct tls_session *session = CONTAINER_OF(wake, struct tls_session, wake);
    session->on_input(session->conn);
}

void tls_session_watch(struct tls_session *session, bool watched)
{
    session->watched = watched;
    if (watched && session->holds_input)
        uv_idle_start(&session->wake, on_wake);
    else
        uv_idle_stop(&session->wake);
}

bool tls_session_holds_input(const struct tls_session *session)
{
    return session->holds_input;
}

static void note_input(struct tls_session *session, bool held)
{
    session->holds_input = held;
    tls_session_watch(session, session->watched);
}

static bool is_wait(int outcome)
{
    return outcome == SSL_ERROR_WANT_READ || outcome == SSL_ERROR_WANT_WRITE;
}

/* Also empties the thread's error queue, which would otherwise be blamed on its next connection. */
static void note_failure(struct tls_session *session, int outcome)
{
    int cause = errno;
    long verdict = SSL_get_verify_result(session->ssl);
    int code = ERR_GET_REASON(ERR_peek_error());
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    if (verdict != X509_V_OK && SSL_get_verify_mode(session->ssl) != SSL_VERIFY_NONE)
        text_printf(&session->failure, "TLS: the peer's certificate was refused: %s",
                    X509_verify_cert_error_string(verdict));
    else if (code == SSL_R_WRONG_VERSION_NUMBER)
        text_printf(&session->failure, "TLS: the peer does not speak TLS");
    else if (reason)
        text_printf(&session->failure, "TLS: %s", reason);
    else if (outcome == SSL_ERROR_SYSCALL && cause)
        text_printf(&session->failure, "TLS: %s", uv_strerror(-cause));
    else
        text_printf(&session->failure, "TLS: the peer closed the connection");
}

unsigned tls_session_handshake(struct tls_session *session)
{
    ERR_clear_error();
    int outcome = SSL_get_error(session->ssl, SSL_do_handshake(session->ssl));
    if (is_wait(outcome))
        return outcome == SSL_ERROR_WANT_READ ? CONN_READABLE : CONN_WRITABLE;
    if (outcome != SSL_ERROR_NONE) {
        note_failure(session, outcome);
        return CONN_FAILED;
    }
    note_input(session, SSL_has_pending(session->ssl));
    return 0;
}

bool tls_session_heard_peer(const struct tls_session *session)
{
    return BIO_number_read(SSL_get_rbio(session->ssl)) > 0;
}

ssize_t tls_session_read(struct tls_session *session, char *into, size_t room)
{
    if (session->failure.length)
        return CONN_BROKEN;
    size_t total = 0;
    int outcome = SSL_ERROR_NONE;
    do {
        size_t got = 0;
        if (!SSL_read_ex(session->ssl, into + total, room - total, &got))
            outcome = SSL_get_error(session->ssl, 0);
        total += got;
    } while (outcome == SSL_ERROR_NONE && total < room && SSL_has_pending(session->ssl));

    if (outcome != SSL_ERROR_NONE && outcome != SSL_ERROR_ZERO_RETURN && !is_wait(outcome))
        note_failure(session, outcome);
    note_input(session, outcome == SSL_ERROR_NONE ? SSL_has_pending(session->ssl) : !is_wait(outcome));
    if (total || outcome == SSL_ERROR_ZERO_RETURN)
        return (ssize_t)total;
    return is_wait(outcome) ? CONN_AGAIN : CONN_BROKEN;
}

struct gather {
    struct span rest; /* of the part in hand */
    const struct iovec *next;
    const struct iovec *end;
};

static bool gather_has_more(struct gather *gather)
{
    for (; !gather->rest.length && gather->next < gather->end; gather->next++)
        gather->rest = (struct span){gather->next->iov_base, gather->next->iov_len};
    return gather->rest.length > 0;
}

static struct span gather_take(struct gather *gather, size_t most)
{
    struct span taken = {gather->rest.data, LESSER(gather->rest.length, most)};
    gather->rest = span_after(gather->rest, taken.length);
    return taken;
}

/* Always as long as possible, so that a record which OpenSSL has half sent is offered again in full. */
static struct span gather_record(struct gather *gather, char *scratch)
{
    if (gather->rest.length >= RECORD_SIZE || gather->next == gather->end)
        return gather_take(gather, RECORD_SIZE);
    size_t length = 0;
    while (length < RECORD_SIZE && gather_has_more(gather)) {
        struct span piece = gather_take(gather, RECORD_SIZE - length);
        memcpy(scratch + length, piece.data, piece.length);
        length += piece.length;
    }
    return (struct span){scratch, length};
}

ssize_t tls_session_write(struct tls_session *session, const struct iovec *parts, int count)
{
    if (session->failure.length)
        return CONN_BROKEN;
    char scratch[RECORD_SIZE];
    struct gather gather = {.next = parts, .end = parts + count};
    size_t total = 0;
    while (gather_has_more(&gather)) {
        struct span record = gather_record(&gather, scratch);
        size_t written = 0;
        if (SSL_write_ex(session->ssl, record.data, record.length, &written)) {
            total += written;
            continue;
        }
        int outcome = SSL_get_error(session->ssl, 0);
        if (!is_wait(outcome))
            note_failure(session, outcome);
        if (total)
            break;
        return is_wait(outcome) ? CONN_AGAIN : CONN_BROKEN;
    }
    return (ssize_t)total;
}

const char *tls_session_failure(const struct tls_session *session)
{
    return text_string(&session->failure);
}

static void on_wake_closed(uv_handle_t *wake)
{
    free(CONTAINER_OF(wake, struct tls_session, wake));
}

void tls_session_free(struct tls_session *session, bool polite)
{
    if (polite && !session->failure.length && SSL_is_init_finished(session->ssl)) {
        SSL_shutdown(session->ssl);
        ERR_clear_error();
    }
    SSL_free(session->ssl);
    text_free(&session->failure);
    if (session->conn)
        uv_close((uv_handle_t *)&session->wake, on_wake_closed);
    else
        free(session);
}
