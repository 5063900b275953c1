#include "support/net_fixture.h"

#include "net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

/* A listening socket that this module knows nothing of, as another process's would be. */
static int listen_elsewhere(const struct address *address)
{
    struct endpoint endpoint = {0};
    endpoint_from_literal(&endpoint, address);
    int fd = socket_open(&endpoint);
    socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    assert_int_equal(bind(fd, (struct sockaddr *)&endpoint.socket_address, endpoint.length), 0);
    assert_int_equal(listen(fd, 8), 0);
    return fd;
}

static struct listener *must_open(const struct address *address)
{
    struct text error = {0};
    struct listener *listener = listener_open(address, &error);
    assert_string_equal(text_string(&error), "");
    return listener;
}

static void assert_refused(const struct address *address, const char *cause)
{
    struct text error = {0};
    assert_null(listener_open(address, &error));
    assert_contains(text_string(&error), address_format(address).string);
    assert_contains(text_string(&error), cause);
    text_free(&error);
}

static bool is_reachable(const struct address *address)
{
    int fd = connect_to(address);
    return fd >= 0 && close(fd) == 0;
}

static int option(int fd, int level, int name)
{
    int value = 0;
    getsockopt(fd, level, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

static void accepted_sockets_are_ready_for_use(void **state)
{
    struct listener *listener = listen_on_free_port(*state);
    if (!listener)
        skip();
    assert_int_equal(listener_accept(listener), -EAGAIN);
    int client = connect_to(listener_address(listener));
    poll(&(struct pollfd){.fd = listener_fd(listener), .events = POLLIN}, 1, 20000);
    int accepted = listener_accept(listener);
    assert_true(option(accepted, IPPROTO_TCP, TCP_NODELAY));
    assert_true(option(accepted, SOL_SOCKET, SO_KEEPALIVE));
    assert_int_equal(option(accepted, IPPROTO_TCP, TCP_KEEPIDLE), 60);
    assert_true(fcntl(accepted, F_GETFL) & O_NONBLOCK);
    assert_true(fcntl(accepted, F_GETFD) & FD_CLOEXEC);
    assert_string_equal(socket_peer_address(accepted).host, *state);
    close(accepted);
    close(client);
    listener_release(listener);
}

static void a_port_is_shared_only_under_one_name(void **state)
{
    (void)state;
    struct listener *listener = listen_on_free_port("127.0.0.1");
    struct address address = *listener_address(listener);
    assert_ptr_equal(must_open(&address), listener);
    assert_refused(&(struct address){"localhost", address.port}, "already in use");
    listener_release(listener);
    assert_true(is_reachable(&address));
    listener_release(listener);

    int other = listen_elsewhere(&address);
    assert_refused(&address, "already in use");
    close(other);
}

static void only_a_stale_socket_is_replaced(void **state)
{
    (void)state;
    struct address address = parsed_address("./socket");
    int other = listen_elsewhere(&address);
    assert_refused(&address, "already in use");
    assert_true(is_reachable(&address));
    close(other);

    struct listener *listener = must_open(&address);
    assert_true(is_reachable(&address));
    listener_release(listener);
    assert_int_not_equal(access(address.host, F_OK), 0);

    close(creat(address.host, 0600));
    assert_refused(&address, "not a socket");
    assert_int_equal(unlink(address.host), 0);
    assert_refused(&(struct address){"./absent/socket", 0}, "No such file");
}

static void a_file_that_another_process_took_is_left(void **state)
{
    (void)state;
    struct address address = parsed_address("./replaced");
    struct listener *listener = must_open(&address);
    unlink(address.host);
    int other = listen_elsewhere(&address);
    listener_release(listener);
    assert_true(is_reachable(&address));
    close(other);
}

static void a_private_socket_is_its_owners_alone(void **state)
{
    (void)state;
    struct text error = {0};
    struct stat file;
    mode_t mask = umask(0);
    struct listener *listener = listener_open_private(&(struct address){"./private", 0}, &error);
    umask(mask);
    assert_int_equal(stat("private", &file), 0);
    assert_int_equal(file.st_mode & 0777, 0600);
    listener_release(listener);
}

static void inherited_sockets_are_used_or_closed(void **state)
{
    (void)state;
    struct address wanted = parsed_address("./wanted");
    struct address unwanted = parsed_address("./unwanted");
    struct address managed = parsed_address("./managed");
    int fd = listen_elsewhere(&wanted);
    assert_true(listener_inherit(fd, false));
    assert_true(listener_inherit(listen_elsewhere(&unwanted), false));
    assert_true(listener_inherit(listen_elsewhere(&managed), true));
    assert_false(listener_inherit(-1, true));

    struct listener *listener = must_open(&wanted);
    assert_int_equal(listener_fd(listener), fd);
    listener_release(must_open(&managed));
    listener_settle_inherited();
    assert_int_not_equal(access(unwanted.host, F_OK), 0);
    listener_release(must_open(&managed));

    listener_disown_all();
    listener_release(listener);
    listener_release_inherited();
    assert_int_equal(access(wanted.host, F_OK), 0);
    assert_int_equal(access(managed.host, F_OK), 0);
    assert_false(is_reachable(&managed));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(accepted_sockets_are_ready_for_use, "127.0.0.1"),
        cmocka_unit_test_prestate(accepted_sockets_are_ready_for_use, "::1"),
        cmocka_unit_test(a_port_is_shared_only_under_one_name),
        cmocka_unit_test(only_a_stale_socket_is_replaced),
        cmocka_unit_test(a_file_that_another_process_took_is_left),
        cmocka_unit_test(a_private_socket_is_its_owners_alone),
        cmocka_unit_test(inherited_sockets_are_used_or_closed),
    };
    return cmocka_run_group_tests(tests, scratch_enter, scratch_leave);
}
