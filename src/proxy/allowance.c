#include "proxy/allowance.h"

#include "base/core.h"
#include "base/list.h"

#include <pthread.h>
#include <stdatomic.h>

struct allowance {
    atomic_size_t taken;
    uint32_t pool_id;
    uint32_t workers;
    struct list in_all;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list all = {&all, &all};

static struct allowance *find_or_add(uint32_t pool_id)
{
    LIST_EACH (item, &all) {
        struct allowance *allowance = CONTAINER_OF(item, struct allowance, in_all);
        if (allowance->pool_id == pool_id)
            return allowance;
    }
    struct allowance *allowance = allocate_zeroed(1, sizeof *allowance);
    allowance->pool_id = pool_id;
    list_append(&all, &allowance->in_all);
    return allowance;
}

struct allowance *allowance_open(uint32_t pool_id)
{
    pthread_mutex_lock(&lock);
    struct allowance *allowance = find_or_add(pool_id);
    allowance->workers++;
    pthread_mutex_unlock(&lock);
    return allowance;
}

void allowance_close(struct allowance *allowance)
{
    pthread_mutex_lock(&lock);
    if (--allowance->workers == 0) {
        list_remove(&allowance->in_all);
        free(allowance);
    }
    pthread_mutex_unlock(&lock);
}

bool allowance_take(struct allowance *allowance, size_t count, size_t limit)
{
    size_t taken = atomic_load(&allowance->taken);
    do {
        if (taken + count > limit)
            return false;
    } while (!atomic_compare_exchange_weak(&allowance->taken, &taken, taken + count));
    return true;
}

void allowance_give_back(struct allowance *allowance)
{
    atomic_fetch_sub(&allowance->taken, 1);
}
