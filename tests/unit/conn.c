#include "support/net_fixture.h"

#include "net/socket.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define RUN_UNTIL(condition)                                                                                 \
    while (!(condition))                                                                                     \
    uv_run(&loop, UV_RUN_ONCE)

struct end {
    struct conn conn;
    struct text received;
    struct span unsent;
    size_t room;
    unsigned events_seen;
    bool connected;
    bool ended;
    bool failed;
};

static uv_loop_t loop;
static struct end dialer;
static struct end acceptor;
static uint64_t seed = 7;

static size_t random_below(size_t limit)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(seed >> 33) % limit;
}

/* Offers the unsent bytes cut up differently each time, with empty and record-sized parts among them. */
static void send_some(struct end *end)
{
    struct iovec parts[24];
    struct span rest = end->unsent;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        size_t wanted = random_below(random_below(8) ? 40 : 40000);
        size_t length = i + 1 == COUNT_OF(parts) ? rest.length : LESSER(wanted, rest.length);
        parts[i] = (struct iovec){(void *)rest.data, length};
        rest = span_after(rest, length);
    }
    ssize_t written = conn_write(&end->conn, parts, COUNT_OF(parts));
    assert_int_not_equal(written, CONN_BROKEN);
    if (written > 0)
        end->unsent = span_after(end->unsent, (size_t)written);
    conn_want(&end->conn, CONN_READABLE | (end->unsent.length ? CONN_WRITABLE : 0));
}

static void on_event(struct conn *conn, unsigned events)
{
    struct end *end = CONTAINER_OF(conn, struct end, conn);
    end->events_seen++;
    end->failed |= (events & CONN_FAILED) != 0;
    end->connected |= (events & CONN_WRITABLE) != 0;
    if ((events & CONN_WRITABLE) && end->unsent.length)
        send_some(end);
    if (!(events & CONN_READABLE))
        return;
    ssize_t got = conn_read(conn, text_reserve(&end->received, end->room), end->room);
    text_commit(&end->received, got > 0 ? (size_t)got : 0);
    end->ended |= got == 0;
    end->failed |= got == CONN_BROKEN;
    if (end->ended || end->failed)
        conn_want(conn, 0);
}

static void wait_for(int fd, short events)
{
    assert_int_equal(poll(&(struct pollfd){.fd = fd, .events = events}, 1, 20000), 1);
}

static void join(const struct tls_files *dialing, const char *name, const struct tls_files *accepting)
{
    struct text error = {0};
    struct listener *listener = listen_on_free_port("127.0.0.1");
    struct endpoint endpoint = {.tls = dialing ? tls_context_for_dialer(dialing, &error) : NULL};
    struct tls_context *tls = accepting ? tls_context_for_listener(accepting, &error) : NULL;
    assert_string_equal(text_string(&error), "");
    memcpy(endpoint.server_name, name, strlen(name));
    endpoint_from_literal(&endpoint, listener_address(listener));

    dialer = acceptor = (struct end){.room = CONN_MIN_READ};
    assert_int_equal(conn_dial(&dialer.conn, &loop, &endpoint, on_event), 0);
    wait_for(listener_fd(listener), POLLIN);
    assert_int_equal(conn_adopt(&acceptor.conn, &loop, listener_accept(listener), tls, on_event), 0);
    /* A reload may retire these while connections live on. */
    tls_context_release(tls);
    tls_context_release(endpoint.tls);
    listener_release(listener);
    RUN_UNTIL(dialer.connected || dialer.failed);
}

static void part(void)
{
    struct end *ends[] = {&dialer, &acceptor};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        if (ends[i]->conn.fd >= 0)
            conn_close(&ends[i]->conn, NULL);
        text_free(&ends[i]->received);
    }
    assert_int_equal(uv_run(&loop, UV_RUN_DEFAULT), 0);
}

static const struct tls_files trusting = {.ca = "server.pem", .verify_peer = true};
static const struct tls_files serving = {.certificate = "server.pem"};

static void join_by_state(void **state)
{
    join(*state ? &trusting : NULL, "node.test", *state ? &serving : NULL);
    assert_false(dialer.failed);
}

static void send_text(struct end *from, const char *text)
{
    from->unsent = span_of(text);
    conn_want(&from->conn, CONN_READABLE | CONN_WRITABLE);
    RUN_UNTIL(!from->unsent.length);
}

static void bytes_arrive_whole_in_both_directions(void **state)
{
    struct text payload = {0};
    while (payload.length < 2 * MIB)
        text_printf(&payload, "%zu ", random_below(1000000));
    const size_t rooms[] = {100, CONN_MIN_READ, 70000};
    for (size_t i = 0; i < COUNT_OF(rooms); i++) {
        join_by_state(state);
        socket_set_option(dialer.conn.fd, SOL_SOCKET, SO_SNDBUF, 70000);
        dialer.unsent = acceptor.unsent = text_span(&payload);
        acceptor.room = rooms[i];
        conn_want(&dialer.conn, CONN_READABLE | CONN_WRITABLE);
        conn_want(&acceptor.conn, CONN_READABLE | CONN_WRITABLE);
        RUN_UNTIL(dialer.received.length >= payload.length && acceptor.received.length >= payload.length);
        assert_true(span_equals(text_span(&dialer.received), text_span(&payload)));
        assert_true(span_equals(text_span(&acceptor.received), text_span(&payload)));
        part();
    }
    text_free(&payload);
}

static void a_paused_reader_hears_nothing_and_loses_nothing(void **state)
{
    join_by_state(state);
    acceptor.room = 2;
    send_text(&dialer, "abcdef");
    RUN_UNTIL(acceptor.received.length);
    conn_want(&acceptor.conn, 0);
    unsigned events_before = acceptor.events_seen;
    send_text(&dialer, "gh");
    wait_for(acceptor.conn.fd, POLLIN);
    uv_run(&loop, UV_RUN_NOWAIT);
    assert_int_equal(acceptor.events_seen, events_before);
    assert_int_equal(acceptor.conn.polled, 0);

    conn_close(&dialer.conn, NULL);
    conn_want(&acceptor.conn, CONN_READABLE);
    RUN_UNTIL(acceptor.ended);
    assert_string_equal(acceptor.received.data, "abcdefgh");
    part();
}

static void last_words_come_before_a_reset(void **state)
{
    join_by_state(state);
    send_text(&dialer, "hello");
    RUN_UNTIL(acceptor.received.length);
    dialer.room = 4;
    acceptor.unsent = SPAN("-ERR max number of clients reached\r\n");
    send_some(&acceptor);
    conn_abort(&acceptor.conn, NULL);
    wait_for(dialer.conn.fd, 0);
    RUN_UNTIL(dialer.failed);
    assert_string_equal(dialer.received.data, "-ERR max number of clients reached\r\n");
    assert_false(dialer.ended);
    assert_contains(conn_error(&dialer.conn), "reset");
    part();
}

static void a_refused_dial_fails_once(void **state)
{
    (void)state;
    struct listener *listener = listen_on_free_port("127.0.0.1");
    struct endpoint endpoint = {0};
    assert_int_equal(conn_dial(&dialer.conn, &loop, &endpoint, on_event), EDESTADDRREQ);
    endpoint_from_literal(&endpoint, listener_address(listener));
    listener_release(listener);
    dialer = (struct end){0};
    assert_int_equal(conn_dial(&dialer.conn, &loop, &endpoint, on_event), 0);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_true(dialer.failed);
    assert_int_equal(dialer.events_seen, 1);
    assert_string_equal(conn_error(&dialer.conn), "Connection refused");
    part();
}

static void small_parts_share_one_record(void **state)
{
    join_by_state(state);
    send_text(&dialer, "x");
    RUN_UNTIL(acceptor.received.length);
    struct iovec parts[500];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        parts[i] = (struct iovec){"+OK\r\n", 5};
    assert_int_equal(conn_write(&dialer.conn, parts, COUNT_OF(parts)), 2500);
    wait_for(acceptor.conn.fd, POLLIN);
    int on_the_wire = 0;
    ioctl(acceptor.conn.fd, FIONREAD, &on_the_wire);
    assert_in_range(on_the_wire, 2501, 2540);
    part();
}

static void servers_are_verified(void **state)
{
    (void)state;
    const struct {
        struct tls_files dialing;
        const char *name;
        const char *identity;
        const char *refusal;
    } cases[] = {
        {trusting, "NODE.test.", "server.pem", NULL},
        {trusting, "127.0.0.1", "server.pem", NULL},
        {trusting, "::1", "server.pem", NULL},
        {trusting, "other.test", "server.pem", "hostname mismatch"},
        {trusting, "127.0.0.2", "server.pem", "IP address mismatch"},
        {trusting, "node.test", "stranger.pem", "self-signed"},
        {{.verify_peer = true}, "node.test", "server.pem", "self-signed"},
        {{.ca = "expired.pem", .verify_peer = true}, "node.test", "expired.pem", "expired"},
        {{.verify_peer = false}, "other.test", "stranger.pem", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        join(&cases[i].dialing, cases[i].name, &(struct tls_files){.certificate = cases[i].identity});
        assert_int_equal(dialer.connected, !cases[i].refusal);
        if (cases[i].refusal)
            assert_contains(conn_error(&dialer.conn), cases[i].refusal);
        part();
    }
}

static void clients_are_verified_on_request(void **state)
{
    (void)state;
    const struct tls_files demanding = {.certificate = "server.pem", .ca = "client.pem", .verify_peer = true};
    const char *identities[] = {"client.pem", "stranger.pem", NULL};
    for (size_t i = 0; i < COUNT_OF(identities); i++) {
        struct tls_files dialing = trusting;
        dialing.certificate = identities[i];
        join(&dialing, "node.test", &demanding);
        send_text(&dialer, "PING");
        RUN_UNTIL(acceptor.failed || acceptor.received.length);
        assert_string_equal(text_string(&acceptor.received), i == 0 ? "PING" : "");
        part();
    }
}

static void unusable_files_are_named(void **state)
{
    (void)state;
    const struct {
        struct tls_files files;
        const char *cause;
    } cases[] = {
        {{0}, "needs a certificate"},
        {{.certificate = "absent.pem", .key = "server.pem"},
         "absent.pem as the TLS certificate: no such file"},
        {{.certificate = "server.pem", .key = "/dev/null"}, "private key in PEM form"},
        {{.certificate = "server.pem", .key = "client.pem"}, "does not belong"},
        {{.certificate = "server.pem", .ca = "/dev/null"}, "CA certificate in PEM form"},
        {{.certificate = "server.pem", .verify_peer = true}, "needs a CA"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text error = {0};
        assert_null(tls_context_for_listener(&cases[i].files, &error));
        assert_contains(text_string(&error), cases[i].cause);
        text_free(&error);
    }
}

static int set_up(void **state)
{
    if (scratch_enter(state) != 0)
        return -1;
    write_identity("server.pem", "DNS:node.test,IP:127.0.0.1,IP:::1", 3600);
    write_identity("stranger.pem", "DNS:node.test", 3600);
    write_identity("expired.pem", "DNS:node.test", -60);
    write_identity("client.pem", "DNS:client.test", 3600);
    return uv_loop_init(&loop);
}

static int tear_down(void **state)
{
    return uv_loop_close(&loop) || scratch_leave(state);
}

#define OVER_TLS(test) ((struct CMUnitTest){#test " over TLS", test, NULL, NULL, &loop})

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_arrive_whole_in_both_directions),
        OVER_TLS(bytes_arrive_whole_in_both_directions),
        cmocka_unit_test(a_paused_reader_hears_nothing_and_loses_nothing),
        OVER_TLS(a_paused_reader_hears_nothing_and_loses_nothing),
        cmocka_unit_test(last_words_come_before_a_reset),
        OVER_TLS(last_words_come_before_a_reset),
        cmocka_unit_test(a_refused_dial_fails_once),
        OVER_TLS(small_parts_share_one_record),
        cmocka_unit_test(servers_are_verified),
        cmocka_unit_test(clients_are_verified_on_request),
        cmocka_unit_test(unusable_files_are_named),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
