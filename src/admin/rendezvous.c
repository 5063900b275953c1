#include "admin/rendezvous.h"

#include "base/random.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

/* A container with a read-only root still has the last. */
static const char *const directories[] = {"/run/ringway", "/tmp", "/dev/shm"};

struct identity {
    uint64_t written, resolved;
};

/* `directory` may be NULL for one that cannot be resolved. */
static uint64_t hash_path(const char *directory, const char *rest)
{
    struct text path = {0};
    if (directory)
        text_printf(&path, "%s/", directory);
    text_append(&path, span_of(rest));
    uint64_t hash = XXH3_64bits(path.data, path.length);
    text_free(&path);
    return hash;
}

static struct identity identify(const char *path)
{
    char *copy = duplicate_string(path);
    char *directory = realpath(dirname(copy), NULL);
    char *current = path[0] == '/' ? NULL : getcwd(NULL, 0);
    const char *slash = strrchr(path, '/');
    struct identity identity = {.written = hash_path(current, path)};
    identity.resolved = directory ? hash_path(directory, slash ? slash + 1 : path) : identity.written;
    free(current);
    free(directory);
    free(copy);
    return identity;
}

static void search_for(uint64_t hash, glob_t *found)
{
    struct text pattern = {0};
    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        text_clear(&pattern);
        text_printf(&pattern, "%s/ringway*-%016" PRIx64 "-*.sock", directories[i], hash);
        glob(pattern.data, found->gl_pathc ? GLOB_APPEND : 0, NULL, found);
    }
    text_free(&pattern);
}

void rendezvous_search(const char *fleet_path, glob_t *found)
{
    struct identity identity = identify(fleet_path);
    *found = (glob_t){0};
    search_for(identity.written, found);
    if (identity.resolved != identity.written)
        search_for(identity.resolved, found);
}

static struct listener *take_over(const char *fleet_path)
{
    glob_t found;
    rendezvous_search(fleet_path, &found);
    struct listener *listener = NULL;
    struct text ignored = {0};
    for (size_t i = 0; !listener && i < found.gl_pathc; i++) {
        struct stat file;
        struct address address;
        if (lstat(found.gl_pathv[i], &file) == 0 && file.st_uid == geteuid() &&
            !address_parse(found.gl_pathv[i], &address))
            listener = listener_open_private(&address, &ignored);
    }
    text_free(&ignored);
    globfree(&found);
    return listener;
}

struct listener *rendezvous_listen(const char *fleet_path, struct text *error)
{
    struct listener *listener = take_over(fleet_path);
    struct identity identity = identify(fleet_path);
    uint64_t secret = random_number();
    for (size_t i = 0; !listener && i < COUNT_OF(directories); i++) {
        struct address address = {0};
        (void)snprintf(address.host, sizeof address.host,
                       "%s/ringway-%016" PRIx64 "-%016" PRIx64 "-%016" PRIx64 ".sock", directories[i],
                       identity.written, identity.resolved, secret);
        text_clear(error);
        listener = listener_open_private(&address, error);
    }
    return listener;
}
