#include "net/listener.h"

#include "base/list.h"
#include "base/log.h"
#include "net/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <netdb.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIRECTORY_LOCK_TRIES 200

struct listener {
    struct list link;
    unsigned references;
    int fd;
    struct address address; /* as written in the fleet file */
    struct address bound;
    bool claimed;   /* listener_open has returned it */
    bool inherited; /* listener_inherit's own reference is still held */
    bool managed;
    bool owns_file;
    struct stat file;
};

/* Guards the list and every count, so that a listener being closed is never found and reused. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list open_listeners = {&open_listeners, &open_listeners};

static struct listener *listener_of(struct list *link)
{
    return CONTAINER_OF(link, struct listener, link);
}

static struct listener *enlist(int fd)
{
    struct listener *listener = allocate_zeroed(1, sizeof(*listener));
    listener->references = 1;
    listener->fd = fd;
    listener->bound = socket_local_address(fd);
    listener->address = listener->bound;
    if (listener->bound.port)
        socket_tune(fd);
    list_append(&open_listeners, &listener->link);
    return listener;
}

static void own_file(struct listener *listener)
{
    listener->owns_file = !listener->bound.port && lstat(listener->bound.host, &listener->file) == 0;
}

static void close_socket(struct listener *listener)
{
    struct stat now;
    if (listener->owns_file && lstat(listener->bound.host, &now) == 0 &&
        now.st_dev == listener->file.st_dev && now.st_ino == listener->file.st_ino)
        unlink(listener->bound.host);
    listener->owns_file = false;
    if (listener->fd >= 0)
        close(listener->fd);
    listener->fd = -1;
}

static void drop(struct listener *listener)
{
    if (--listener->references > 0)
        return;
    close_socket(listener);
    list_remove(&listener->link);
    free(listener);
}

/* A name with both kinds of address gets its IPv4 one, which every client can reach. */
static const char *resolve(const struct address *address, struct endpoint *endpoint)
{
    if (endpoint_from_literal(endpoint, address))
        return NULL;
    struct addrinfo *found = NULL;
    int status = getaddrinfo(address->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (status != 0)
        return gai_strerror(status);
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        if (each == found || (each->ai_family == AF_INET && endpoint->socket_address.ss_family != AF_INET)) {
            memcpy(&endpoint->socket_address, each->ai_addr, each->ai_addrlen);
            endpoint->length = each->ai_addrlen;
        }
    }
    freeaddrinfo(found);
    struct address literal = endpoint_address(endpoint);
    literal.port = address->port;
    endpoint_from_literal(endpoint, &literal);
    return NULL;
}

static const char *bind_and_listen(int fd, const struct endpoint *endpoint)
{
    /* The kernel cuts the backlog down to net.core.somaxconn. */
    if (bind(fd, (const struct sockaddr *)&endpoint->socket_address, endpoint->length) == 0 &&
        listen(fd, INT_MAX) == 0)
        return NULL;
    return errno == EADDRINUSE ? "Address already in use; is another daemon running?"
                               : strerrordesc_np(errno);
}

/* Between its bind and its listen, another daemon's socket looks stale. Daemons take turns where they can. */
static int lock_directory_of(struct address address)
{
    int directory = open(dirname(address.host), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int tries = 0; directory >= 0 && tries < DIRECTORY_LOCK_TRIES; tries++) {
        if (flock(directory, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            break;
        uv_sleep(5);
    }
    return directory;
}

static bool is_abandoned(const struct endpoint *endpoint)
{
    int probe = socket_open(endpoint);
    if (probe < 0)
        return false;
    bool refused =
        connect(probe, (const struct sockaddr *)&endpoint->socket_address, endpoint->length) != 0 &&
        errno == ECONNREFUSED;
    close(probe);
    return refused;
}

static const char *listen_on_path(int fd, const struct address *address, const struct endpoint *endpoint)
{
    int directory = lock_directory_of(*address);
    const char *problem = NULL;
    struct stat file;
    bool exists = lstat(address->host, &file) == 0;
    if (exists && !S_ISSOCK(file.st_mode))
        problem = "a file that is not a socket is there";
    else if (exists && is_abandoned(endpoint) && unlink(address->host) != 0)
        problem = "a stale socket is there, and this user cannot remove it";
    else
        problem = bind_and_listen(fd, endpoint);
    if (directory >= 0)
        close(directory);
    return problem;
}

static const char *listen_on(int fd, const struct address *address, const struct endpoint *endpoint)
{
    if (address->port == 0)
        return listen_on_path(fd, address, endpoint);
    /* Without SO_REUSEPORT, so that a second daemon fails rather than take half of the clients. */
    socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (endpoint->socket_address.ss_family == AF_INET6)
        socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
    return bind_and_listen(fd, endpoint);
}

/* Two spellings of one socket must not both get it: each would take some of the other's clients. */
static struct listener *claim(const struct address *address, const struct address *bound)
{
    struct listener *found = NULL;
    pthread_mutex_lock(&lock);
    LIST_EACH (link, &open_listeners) {
        struct listener *each = listener_of(link);
        bool unused = !each->claimed || (each->inherited && each->references == 1);
        if (found ||
            !(unused ? address_equals(&each->bound, bound) : address_equals(&each->address, address)))
            continue;
        if (unused)
            each->address = *address;
        each->claimed = true;
        each->references++;
        found = each;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static struct listener *refuse(const struct address *address, const char *problem, struct text *error)
{
    text_printf(error, "cannot listen on %s: %s", address_format(address).string, problem);
    return NULL;
}

static struct listener *open_listener(const struct address *address, bool owner_only, struct text *error)
{
    struct endpoint endpoint = {0};
    const char *problem = resolve(address, &endpoint);
    if (problem)
        return refuse(address, problem, error);
    struct address bound = endpoint_address(&endpoint);
    struct listener *listener = claim(address, &bound);
    if (listener)
        return listener;

    int fd = socket_open(&endpoint);
    if (fd < 0)
        return refuse(address, strerrordesc_np(errno), error);
    /* Linux gives the file the socket's mode, so there is no moment when others could connect. */
    if (owner_only && fchmod(fd, S_IRUSR | S_IWUSR) != 0)
        problem = strerrordesc_np(errno);
    else
        problem = listen_on(fd, address, &endpoint);
    if (problem) {
        close(fd);
        return refuse(address, problem, error);
    }
    pthread_mutex_lock(&lock);
    listener = enlist(fd);
    listener->address = *address;
    listener->claimed = true;
    own_file(listener);
    pthread_mutex_unlock(&lock);
    return listener;
}

struct listener *listener_open(const struct address *address, struct text *error)
{
    return open_listener(address, false, error);
}

struct listener *listener_open_private(const struct address *address, struct text *error)
{
    REQUIRE(address->port == 0);
    return open_listener(address, true, error);
}

struct listener *listener_retain(struct listener *listener)
{
    pthread_mutex_lock(&lock);
    listener->references++;
    pthread_mutex_unlock(&lock);
    return listener;
}

void listener_release(struct listener *listener)
{
    if (!listener)
        return;
    pthread_mutex_lock(&lock);
    drop(listener);
    pthread_mutex_unlock(&lock);
}

void listener_close_early(struct listener *listener)
{
    pthread_mutex_lock(&lock);
    close_socket(listener);
    pthread_mutex_unlock(&lock);
}

const struct address *listener_address(const struct listener *listener)
{
    return &listener->address;
}

int listener_fd(const struct listener *listener)
{
    return listener->fd;
}

int listener_accept(const struct listener *listener)
{
    for (;;) {
        int fd = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0)
            return fd;
        if (errno != EINTR && errno != ECONNABORTED)
            return -errno;
    }
}

static int socket_option(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

bool listener_inherit(int fd, bool managed)
{
    if (socket_option(fd, SO_TYPE) != SOCK_STREAM || !socket_option(fd, SO_ACCEPTCONN))
        return false;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    pthread_mutex_lock(&lock);
    struct listener *listener = enlist(fd);
    listener->inherited = true;
    listener->managed = managed;
    pthread_mutex_unlock(&lock);
    return true;
}

void listener_settle_inherited(void)
{
    pthread_mutex_lock(&lock);
    LIST_EACH (link, &open_listeners) {
        struct listener *each = listener_of(link);
        if (each->managed && !each->claimed)
            log_warning("socket_unused",
                        "the service manager passed %s, where nothing in the fleet file listens",
                        address_format(&each->bound).string);
        if (each->inherited && !each->managed) {
            /* Only now: had this process failed to start, the file would still be its predecessor's. */
            own_file(each);
            each->inherited = false;
            drop(each);
        }
    }
    pthread_mutex_unlock(&lock);
}

struct listener **listener_retain_all(size_t *count)
{
    struct listener **all = NULL;
    *count = 0;
    pthread_mutex_lock(&lock);
    LIST_EACH (link, &open_listeners) {
        all = reallocate(all, *count + 1, sizeof(struct listener *));
        all[(*count)++] = listener_of(link);
        listener_of(link)->references++;
    }
    pthread_mutex_unlock(&lock);
    return all;
}

bool listener_is_managed(const struct listener *listener)
{
    return listener->managed;
}

void listener_disown_all(void)
{
    pthread_mutex_lock(&lock);
    LIST_EACH (link, &open_listeners)
        listener_of(link)->owns_file = false;
    pthread_mutex_unlock(&lock);
}

void listener_release_inherited(void)
{
    pthread_mutex_lock(&lock);
    LIST_EACH (link, &open_listeners) {
        struct listener *each = listener_of(link);
        if (each->inherited) {
            each->inherited = false;
            drop(each);
        }
    }
    pthread_mutex_unlock(&lock);
}
