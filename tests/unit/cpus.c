#include "fleet/cpus.h"

#include "base/core.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static void put(const char *path, const char *content)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    assert_true(fputs(content, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

static void the_tightest_ancestor_sets_the_quota(void **state)
{
    (void)state;
    assert_int_equal(mkdir("pod", 0700) | mkdir("pod/box", 0700), 0);
    put("membership", "0::/pod/box\n");
    put("pod/box/cpu.max", "max 100000\n");
    assert_int_equal(cpus_quota("membership", "."), UINT32_MAX);
    put("pod/cpu.max", "250000 100000\n");
    assert_int_equal(cpus_quota("membership", "."), 3);
    put("pod/box/cpu.max", "10000 100000\n");
    assert_int_equal(cpus_quota("membership", "."), 1);
}

static void a_version_1_container_sees_its_group_as_the_root(void **state)
{
    (void)state;
    assert_int_equal(mkdir("cpu", 0700), 0);
    put("cpu/cpu.cfs_period_us", "100000\n");
    put("cpu/cpu.cfs_quota_us", "200000\n");
    put("membership", "3:cpuset:/docker/1\n");
    assert_int_equal(cpus_quota("membership", "."), UINT32_MAX);
    put("membership", "3:cpuset:/docker/1\n2:cpu,cpuacct:/docker/1\n");
    assert_int_equal(cpus_quota("membership", "."), 2);
    put("cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(cpus_quota("membership", "."), UINT32_MAX);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

int main(void)
{
    char directory[] = "/tmp/ringway-cpus-XXXXXX";
    REQUIRE(mkdtemp(directory) && chdir(directory) == 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tightest_ancestor_sets_the_quota),
        cmocka_unit_test(a_version_1_container_sees_its_group_as_the_root),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    nftw(directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return failed;
}
