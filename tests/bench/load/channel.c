#include "channel.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/un.h>
#include <unistd.h>

static void start_tls(struct channel *channel, const char *ca)
{
    static SSL_CTX *context;
    if (!context) {
        context = SSL_CTX_new(TLS_client_method());
        if (!context || !SSL_CTX_load_verify_file(context, ca))
            fail("cannot load %s", ca);
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    }
    channel->tls = SSL_new(context);
    if (!channel->tls || !SSL_set_fd(channel->tls, channel->socket) || SSL_connect(channel->tls) != 1)
        fail("TLS handshake: %s", ERR_error_string(ERR_get_error(), NULL));
}

static int connect_to(int socket, const struct address *address)
{
    if (address->port == 0) {
        struct sockaddr_un local = {.sun_family = AF_UNIX};
        memcpy(local.sun_path, address->host, sizeof(local.sun_path) - 1);
        return connect(socket, (struct sockaddr *)&local, sizeof(local));
    }
    struct sockaddr_in remote = {.sin_family = AF_INET, .sin_port = htons(address->port)};
    if (inet_pton(AF_INET, address->host, &remote.sin_addr) != 1)
        fail("%s is not an IPv4 address", address->host);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return connect(socket, (struct sockaddr *)&remote, sizeof(remote));
}

void channel_open(struct channel *channel, const struct workload *workload)
{
    const struct address *address = &workload->address;
    *channel = (struct channel){.socket = socket(address->port ? AF_INET : AF_UNIX, SOCK_STREAM, 0)};
    if (channel->socket < 0)
        fail("cannot open a socket: %s", strerror(errno));
    struct timeval patience = {.tv_sec = 20};
    setsockopt(channel->socket, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(channel->socket, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
    if (connect_to(channel->socket, address) != 0)
        fail("cannot connect to %s: %s", address_format(address).string, strerror(errno));
    if (workload->tls_ca)
        start_tls(channel, workload->tls_ca);
}

void channel_stop_blocking(struct channel *channel)
{
    fcntl(channel->socket, F_SETFL, O_NONBLOCK);
}

void channel_close(struct channel *channel)
{
    SSL_free(channel->tls);
    close(channel->socket);
}

static size_t transferred(const struct channel *channel, ssize_t result)
{
    if (result > 0)
        return result;
    if (channel->tls ? SSL_want(channel->tls) != SSL_NOTHING && errno == EAGAIN
                     : result < 0 && errno == EAGAIN)
        return 0;
    fail("lost a connection: %s", result == 0 ? "closed by the server" : strerror(errno));
}

size_t channel_read(struct channel *channel, char *into, size_t room)
{
    return transferred(channel, channel->tls ? SSL_read(channel->tls, into, (int)room)
                                             : recv(channel->socket, into, room, 0));
}

size_t channel_write(struct channel *channel, struct span bytes)
{
    return transferred(channel, channel->tls ? SSL_write(channel->tls, bytes.data, (int)bytes.length)
                                             : send(channel->socket, bytes.data, bytes.length, 0));
}
