#include "fleet/cpus.h"

#include "base/text.h"

#include <sched.h>
#include <stdio.h>

/* Reads the numbers that begin a file. What is missing, or is a word such as "max", reads as 0. */
static void read_numbers(const char *directory, const char *name, long long *numbers, size_t count)
{
    char line[64] = "";
    struct text path = {0};
    text_printf(&path, "%s/%s", directory, name);
    FILE *file = fopen(path.data, "re");
    text_free(&path);
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = '\0';
        (void)fclose(file);
    }
    char *rest = line;
    for (size_t i = 0; i < count; i++)
        numbers[i] = strtoll(rest, &rest, 10);
}

static uint32_t quota_in(const char *directory, bool unified)
{
    long long quota_and_period[2];
    if (unified) {
        read_numbers(directory, "cpu.max", quota_and_period, 2);
    } else {
        read_numbers(directory, "cpu.cfs_quota_us", &quota_and_period[0], 1);
        read_numbers(directory, "cpu.cfs_period_us", &quota_and_period[1], 1);
    }
    if (quota_and_period[0] <= 0 || quota_and_period[1] <= 0)
        return UINT32_MAX;
    return (uint32_t)LESSER((quota_and_period[0] - 1) / quota_and_period[1] + 1, UINT32_MAX);
}

/* A container may have its own cgroup mounted as the root, so the walk up always includes that. */
static uint32_t quota_along(const char *mount, char *group, bool unified)
{
    uint32_t least = UINT32_MAX;
    struct text directory = {0};
    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
        *end = '\0';
        text_clear(&directory);
        text_printf(&directory, "%s%s%s", mount, unified ? "" : "/cpu", group);
        uint32_t quota = quota_in(directory.data, unified);
        least = LESSER(least, quota);
    }
    text_free(&directory);
    return least;
}

static bool lists_cpu(char *controllers)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

uint32_t cpus_quota(const char *membership, const char *mount)
{
    uint32_t least = UINT32_MAX;
    FILE *file = fopen(membership, "re");
    if (!file)
        return least;
    char line[4096];
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (!group)
            continue;
        bool unified = controllers[0] == '\0';
        uint32_t quota = unified || lists_cpu(controllers) ? quota_along(mount, group, unified) : UINT32_MAX;
        least = LESSER(least, quota);
    }
    (void)fclose(file);
    return least;
}

uint32_t cpus_usable(void)
{
    cpu_set_t allowed;
    uint32_t count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (uint32_t)CPU_COUNT(&allowed) : 1;
    uint32_t quota = cpus_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return LESSER(count, quota);
}
