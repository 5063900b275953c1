#include "proxy/pubsub_census.h"

#include "base/map.h"
#include "resp/glob.h"

#include <pthread.h>

struct census {
    struct list in_censuses;
    uint32_t pool_id;
    struct list seats; /* under censuses_lock */
    pthread_mutex_t tallies_lock;
    struct map tallies[TOPIC_KIND_COUNT];
    atomic_size_t tally_count[TOPIC_KIND_COUNT]; /* spares publishers the lock where no topic is shared */
};

struct census_seat {
    struct list in_census;
    struct census *census;
    uint64_t listening; /* under censuses_lock */
};

struct tally {
    struct map_entry entry;
    int64_t surplus;
    char name[];
};

static pthread_mutex_t censuses_lock = PTHREAD_MUTEX_INITIALIZER;
static struct list censuses = {&censuses, &censuses};

static struct census *census_for(uint32_t pool_id)
{
    LIST_EACH (item, &censuses) {
        struct census *census = CONTAINER_OF(item, struct census, in_censuses);
        if (census->pool_id == pool_id)
            return census;
    }
    struct census *census = allocate_zeroed(1, sizeof *census);
    census->pool_id = pool_id;
    list_init(&census->seats);
    pthread_mutex_init(&census->tallies_lock, NULL);
    list_append(&censuses, &census->in_censuses);
    return census;
}

struct census_seat *census_join(uint32_t pool_id, uint64_t generation)
{
    struct census_seat *seat = allocate(sizeof *seat);
    pthread_mutex_lock(&censuses_lock);
    seat->census = census_for(pool_id);
    seat->listening = generation;
    list_append(&seat->census->seats, &seat->in_census);
    pthread_mutex_unlock(&censuses_lock);
    return seat;
}

void census_leave(struct census_seat *seat)
{
    struct census *census = seat->census;
    pthread_mutex_lock(&censuses_lock);
    list_remove(&seat->in_census);
    if (list_is_empty(&census->seats)) {
        list_remove(&census->in_censuses);
        pthread_mutex_destroy(&census->tallies_lock);
        free(census);
    }
    pthread_mutex_unlock(&censuses_lock);
    free(seat);
}

void census_report_listening(struct census_seat *seat, uint64_t generation)
{
    pthread_mutex_lock(&censuses_lock);
    seat->listening = generation;
    pthread_mutex_unlock(&censuses_lock);
}

bool census_all_listening(const struct census_seat *seat, uint64_t generation)
{
    bool all = true;
    pthread_mutex_lock(&censuses_lock);
    LIST_EACH (item, &seat->census->seats)
        all &= CONTAINER_OF(item, struct census_seat, in_census)->listening >= generation;
    pthread_mutex_unlock(&censuses_lock);
    return all;
}

static struct tally *tally_for(struct map *tallies, struct span name)
{
    struct map_entry *entry = map_find(tallies, name);
    if (entry)
        return CONTAINER_OF(entry, struct tally, entry);
    struct tally *tally = allocate_zeroed(1, sizeof *tally + name.length);
    memcpy(tally->name, name.data, name.length);
    map_insert(tallies, &tally->entry, (struct span){tally->name, name.length});
    return tally;
}

void census_add_surplus(struct census_seat *seat, enum topic_kind kind, struct span name, int change)
{
    struct census *census = seat->census;
    pthread_mutex_lock(&census->tallies_lock);
    struct tally *tally = tally_for(&census->tallies[kind], name);
    tally->surplus += change;
    if (tally->surplus == 0) {
        map_remove(&census->tallies[kind], &tally->entry);
        free(tally);
    }
    atomic_store(&census->tally_count[kind], census->tallies[kind].count);
    pthread_mutex_unlock(&census->tallies_lock);
}

int64_t census_surplus(const struct census_seat *seat, enum topic_kind kind, struct span name)
{
    struct census *census = seat->census;
    if (atomic_load(&census->tally_count[kind]) == 0)
        return 0;
    pthread_mutex_lock(&census->tallies_lock);
    struct map_entry *entry = map_find(&census->tallies[kind], name);
    int64_t surplus = entry ? CONTAINER_OF(entry, struct tally, entry)->surplus : 0;
    pthread_mutex_unlock(&census->tallies_lock);
    return surplus;
}

int64_t census_surplus_of_patterns(const struct census_seat *seat, struct span channel)
{
    struct census *census = seat->census;
    if (atomic_load(&census->tally_count[TOPIC_PATTERN]) == 0)
        return 0;
    int64_t surplus = 0;
    pthread_mutex_lock(&census->tallies_lock);
    for (struct map_entry *entry = NULL; (entry = map_next(&census->tallies[TOPIC_PATTERN], entry));) {
        if (glob_matches(entry->key, channel))
            surplus += CONTAINER_OF(entry, struct tally, entry)->surplus;
    }
    pthread_mutex_unlock(&census->tallies_lock);
    return surplus;
}
