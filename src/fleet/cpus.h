/* How many CPUs this process can keep busy. Any thread. */
#pragma once

#include <stdint.h>

/* The lesser of the affinity mask and the cgroup quota. */
uint32_t cpus_usable(void);

/* The tightest quota on the cgroups that `membership` lists, or on their ancestors under `mount`, rounded up
 * to whole CPUs. UINT32_MAX when there is none. */
uint32_t cpus_quota(const char *membership, const char *mount);
