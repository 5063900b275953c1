/* Preloaded in place of getaddrinfo. A name ending in ".test" is answered from the file of that name in
 * $STUB_HOSTS, which holds IP addresses, or "hang" for as long as the look-up should block. A look-up
 * that blocks says so on standard error. */
#include <dlfcn.h>
#include <limits.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef int look_up(const char *, const char *, const struct addrinfo *, struct addrinfo **);

static void read_answer(const char *name, char *answer, int size)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", getenv("STUB_HOSTS"), name);
    FILE *file = fopen(path, "re");
    if (!file || !fgets(answer, size, file))
        answer[0] = '\0';
    if (file)
        (void)fclose(file);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **result)
{
    look_up *real = (look_up *)dlsym(RTLD_NEXT, "getaddrinfo");
    if (!name || !strstr(name, ".test"))
        return real(name, service, hints, result);

    char answer[256];
    read_answer(name, answer, sizeof answer);
    if (strcmp(answer, "hang") == 0)
        (void)fprintf(stderr, "%s hangs\n", name);
    for (; strcmp(answer, "hang") == 0; read_answer(name, answer, sizeof answer))
        usleep(50000);

    const struct addrinfo numeric = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
    struct addrinfo **end = result;
    for (char *rest = answer; rest && *rest && real(strsep(&rest, " "), service, &numeric, end) == 0;)
        end = &(*end)->ai_next;
    return end == result ? EAI_NONAME : 0;
}
