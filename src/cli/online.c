#include "cli/online.h"

#include "admin/rendezvous.h"
#include "config/config.h"
#include "net/conn.h"

#include <errno.h>
#include <getopt.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

/* A reload waits for rings to be built and for requests in flight. */
#define PATIENCE_SECONDS 80

struct search {
    const char *file;
    int fd;
    const char *path; /* of `fd` */
    bool ambiguous;
    struct text hint; /* on a socket that was passed over */
};

bool online_parse(int argc, char **argv, unsigned form, struct online_options *options)
{
    static const struct option known[] = {
        {"pool", required_argument, NULL, ONLINE_POOL},
        {"json", no_argument, NULL, ONLINE_JSON},
        {"once", no_argument, NULL, ONLINE_ONCE},
        {0},
    };
    *options = (struct online_options){0};
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        if (option == '?' || !(form & (unsigned)option))
            return false;
        options->pool = option == ONLINE_POOL ? optarg : options->pool;
        options->json |= option == ONLINE_JSON;
        options->once |= option == ONLINE_ONCE;
    }
    if (argc - optind != (form & ONLINE_SUBJECT ? 2 : 1))
        return false;
    options->file = argv[optind];
    options->subject = argv[optind + 1];
    return true;
}

/* -1 with errno set on failure. */
static int dial(const char *path)
{
    struct address address = {0};
    struct endpoint endpoint = {0};
    (void)snprintf(address.host, sizeof address.host, "%s", path);
    endpoint_from_literal(&endpoint, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (connect(fd, (struct sockaddr *)&endpoint.socket_address, endpoint.length) == 0)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

/* Anyone can make a socket in a shared directory, to overhear keys or to fake a reload's success. */
static bool is_trusted(const char *path, uid_t owner, const char *fleet_path)
{
    struct stat other;
    if (owner == geteuid() || owner == 0 || (stat(fleet_path, &other) == 0 && other.st_uid == owner))
        return true;
    char *copy = duplicate_string(path);
    bool shared = stat(dirname(copy), &other) != 0 || (other.st_mode & S_IWOTH);
    free(copy);
    return !shared;
}

static void consider(struct search *search, const char *path)
{
    struct stat file;
    if ((search->path && strcmp(search->path, path) == 0) || lstat(path, &file) != 0 ||
        !S_ISSOCK(file.st_mode))
        return;
    bool trusted = is_trusted(path, file.st_uid, search->file);
    int fd = trusted ? dial(path) : -1;
    if (fd >= 0 && search->fd >= 0) {
        output_fail("several daemons serve %s; name the socket of one in its place: %s or %s", search->file,
                    search->path, path);
        search->ambiguous = true;
        close(fd);
    } else if (fd >= 0) {
        search->fd = fd;
        search->path = path;
    } else if (!trusted || errno == EACCES) {
        text_clear(&search->hint);
        text_printf(&search->hint, " for this user; %s belongs to user %u, so run this as that user", path,
                    file.st_uid);
    }
}

/* The daemon may know the file by another path, as in a container. */
static void consider_configured(struct search *search)
{
    struct text ignored = {0};
    struct config *config = config_load_without_secrets(search->file, &ignored);
    if (config && config->control_socket)
        consider(search, config->control_socket);
    config_release(config);
    text_free(&ignored);
}

static int find_daemon(const char *file)
{
    struct stat named;
    if (stat(file, &named) == 0 && S_ISSOCK(named.st_mode)) {
        int fd = dial(file);
        if (fd < 0)
            output_fail("cannot connect to %s: %s", file, strerror(errno));
        return fd;
    }
    struct search search = {.file = file, .fd = -1};
    glob_t found;
    rendezvous_search(file, &found);
    for (size_t i = 0; !search.ambiguous && i < found.gl_pathc; i++)
        consider(&search, found.gl_pathv[i]);
    if (search.fd < 0)
        consider_configured(&search);
    if (search.fd < 0)
        output_fail("no daemon is serving %s%s", file, text_string(&search.hint));
    globfree(&found);
    text_free(&search.hint);
    if (!search.ambiguous)
        return search.fd;
    close(search.fd);
    return -1;
}

/* Takes over the socket. */
static json_t *exchange(int fd, const char *const *words)
{
    for (; *words; words++)
        send(fd, *words, strlen(*words) + 1, MSG_NOSIGNAL); /* a failure shows as a missing answer */
    shutdown(fd, SHUT_WR);
    FILE *stream = fdopen(fd, "r");
    REQUIRE(stream);
    json_t *answer = json_loadf(stream, JSON_DISABLE_EOF_CHECK, NULL);
    if (!answer && ferror(stream) && errno == EAGAIN)
        output_fail("the daemon did not answer in %d seconds", PATIENCE_SECONDS);
    else if (!answer)
        output_fail("the daemon closed the connection without answering");
    (void)fclose(stream);
    return answer;
}

json_t *online_call(const char *file, const char *const *words)
{
    int fd = find_daemon(file);
    json_t *answer = fd < 0 ? NULL : exchange(fd, words);
    json_t *result = json_incref(json_object_get(answer, "result"));
    if (answer && !result)
        output_fail("%s", member_string(answer, "error"));
    json_decref(answer);
    return result;
}
