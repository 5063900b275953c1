#include "proxy/hot_store.h"

#include "proxy/hot_spill.h"
#include "routing/way.h"

#define KEY_COOLS_AFTER MILLISECONDS(10000)
#define SHORTEST_REST MILLISECONDS(2)
#define MOST_REST_DOUBLINGS 8

/* A lease costs its node about this many requests. */
#define LEASE_COST 3

static size_t size_of_key(struct span name)
{
    return sizeof(struct hot_key) + name.length;
}

static size_t size_of_lease(const struct hot_key *key)
{
    return sizeof(struct lease) + sizeof(struct tracked_key) + key->entry.key.length;
}

static size_t size_of_copy(size_t command_length, const struct hot_store *store)
{
    return sizeof(struct copy) + command_length + (store->spill ? sizeof(struct spilled) : 0);
}

void copy_release(struct copy *copy)
{
    if (--copy->references > 0)
        return;
    free(copy->reply);
    free(copy->spilled);
    free(copy);
}

/* The caller takes it out of its lease's map. */
static void detach(struct copy *copy)
{
    copy->store->bytes -= size_of_copy(copy->entry.key.length, copy->store) + copy->reply_length;
    copy->lease = NULL;
    list_remove(&copy->in_store);
    copy_release(copy);
}

void hot_store_drop(struct copy *copy)
{
    if (!copy->lease)
        return;
    map_remove(&copy->lease->copies[copy->protocol], &copy->entry);
    detach(copy);
}

static void end_lease(struct hot_store *store, struct lease **place)
{
    struct lease *lease = *place;
    for (struct map *copies = lease->copies; copies < lease->copies + PROTOCOL_COUNT; copies++) {
        for (struct map_entry *entry = map_next(copies, NULL), *next; entry; entry = next) {
            next = map_next(copies, entry);
            detach(CONTAINER_OF(entry, struct copy, entry));
        }
        map_clear(copies);
    }
    store->bytes -= size_of_lease(lease->key);
    tracked_key_release(lease->tracked);
    *place = lease->next;
    free(lease);
}

static void end_changed_lease(struct hot_store *store, struct lease **place)
{
    struct hot_key *key = (*place)->key;
    key->wasted_leases = (*place)->reads_saved < LEASE_COST ? key->wasted_leases + 1 : 0;
    if (key->wasted_leases > 1)
        key->rests_until =
            store->pool->worker->now + (SHORTEST_REST << LESSER(key->wasted_leases, MOST_REST_DOUBLINGS));
    store->pool->stats.hot.invalidations++;
    end_lease(store, place);
}

static void forget_key(struct hot_store *store, struct hot_key *key)
{
    while (key->leases)
        end_lease(store, &key->leases);
    store->bytes -= size_of_key(key->entry.key);
    map_remove(&store->keys, &key->entry);
    list_remove(&key->in_store);
    free(key);
}

/* A report that comes before the node has registered a lease is about an earlier one. */
static void end_reported_leases(struct hot_store *store, struct hot_key *key, const struct tracker *tracker)
{
    for (struct lease **place = &key->leases; *place;) {
        const struct tracked_key *tracked = (*place)->tracked;
        if (tracked->tracker == tracker && (tracked->state != KEY_ASKED || !tracker_is_ready(tracker)))
            end_changed_lease(store, place);
        else
            place = &(*place)->next;
    }
}

static void on_change(struct tracker *tracker, const struct span *name)
{
    struct hot_store *store = tracker->pool->hot;
    if (!name) {
        LIST_EACH (item, &store->keys_by_heat)
            end_reported_leases(store, CONTAINER_OF(item, struct hot_key, in_store), tracker);
        return;
    }
    struct map_entry *found = map_find(&store->keys, *name);
    if (found)
        end_reported_leases(store, CONTAINER_OF(found, struct hot_key, entry), tracker);
}

struct hot_store *hot_store_new(struct pool *pool)
{
    struct hot_store *store = allocate_zeroed(1, sizeof *store);
    store->pool = pool;
    list_init(&store->keys_by_heat);
    list_init(&store->copies_by_use);
    return store;
}

static void empty(struct hot_store *store)
{
    LIST_EACH (item, &store->keys_by_heat) {
        struct hot_key *key = CONTAINER_OF(item, struct hot_key, in_store);
        while (key->leases)
            end_lease(store, &key->leases);
    }
    for (uint32_t i = 0; i < store->tracker_count; i++) {
        if (store->trackers[i])
            tracker_close(store->trackers[i]);
    }
    free(store->trackers);
    free(store->spill);
}

static void forget_coolest_keys(struct hot_store *store, size_t most_bytes)
{
    LIST_EACH (item, &store->keys_by_heat) {
        struct hot_key *key = CONTAINER_OF(item, struct hot_key, in_store);
        if (store->bytes <= most_bytes && store->pool->worker->now - key->sampled_at < KEY_COOLS_AFTER)
            return;
        forget_key(store, key);
    }
}

void hot_store_free(struct hot_store *store)
{
    empty(store);
    forget_coolest_keys(store, 0);
    free(store);
}

void hot_store_reset(struct hot_store *store)
{
    const struct view *view = store->pool->view;
    empty(store);
    store->tracker_count = view->node_count;
    store->trackers = allocate_zeroed(view->node_count, sizeof(struct tracker *));
    store->spill = view->settings->hot_keys.bounded_loads ? spill_new(view) : NULL;
    store->most_bytes = view->settings->hot_keys.cache_size / workers_count(store->pool->worker->workers);
    forget_coolest_keys(store, store->most_bytes);
}

/* Drops the copies longest unused, but never `spared`. */
static bool take_room(struct hot_store *store, size_t size, const struct copy *spared)
{
    if (size > store->most_bytes / 2)
        return false;
    LIST_EACH (item, &store->copies_by_use) {
        struct copy *copy = CONTAINER_OF(item, struct copy, in_store);
        if (store->bytes + size <= store->most_bytes)
            break;
        if (copy != spared)
            hot_store_drop(copy);
    }
    if (store->bytes + size > store->most_bytes)
        return false;
    store->bytes += size;
    return true;
}

void hot_store_promote(struct hot_store *store, struct span name)
{
    forget_coolest_keys(store, store->most_bytes);
    struct map_entry *found = map_find(&store->keys, name);
    struct hot_key *key = NULL;
    if (found) {
        key = CONTAINER_OF(found, struct hot_key, entry);
        list_remove(&key->in_store);
    } else if (take_room(store, size_of_key(name), NULL)) {
        key = allocate_zeroed(1, size_of_key(name));
        memcpy(key->name, name.data, name.length);
        key->stripe = hot_stripe_of_key(name);
        map_insert(&store->keys, &key->entry, (struct span){key->name, name.length});
    } else {
        return;
    }
    key->sampled_at = store->pool->worker->now;
    list_append(&store->keys_by_heat, &key->in_store);
}

static struct tracker *ready_tracker(struct hot_store *store, uint32_t node)
{
    struct tracker **tracker = &store->trackers[node];
    if (*tracker && (*tracker)->state >= TRACKER_FORBIDDEN &&
        store->pool->worker->now > (*tracker)->retry_at) {
        tracker_close(*tracker);
        *tracker = NULL;
    }
    if (!*tracker)
        *tracker = tracker_open(store->pool->view->nodes[node], on_change);
    return tracker_is_ready(*tracker) ? *tracker : NULL;
}

static bool find_steady_owner(const struct view *view, struct span name, uint32_t *owner)
{
    struct way way = way_find(view->route, name);
    *owner = way.node;
    return !way.held && way.skipped_count == 0 && way.source == NO_NODE &&
           view->route->nodes[way.node].state == NODE_UP;
}

static struct lease *begin_lease(struct hot_store *store, struct hot_key *key, uint32_t database)
{
    const struct view *view = store->pool->view;
    uint64_t now = store->pool->worker->now;
    uint32_t owner = 0;
    if (now < key->rests_until || !find_steady_owner(view, key->entry.key, &owner))
        return NULL;
    struct stripes stripes = {key->stripe, hot_stripe_of_node(view->nodes[owner])};
    uint64_t version = hot_version(stripes);
    struct tracker *tracker = hot_version_is_quiet(version) ? ready_tracker(store, owner) : NULL;
    if (!tracker || !take_room(store, size_of_lease(key), NULL))
        return NULL;

    struct lease *lease = allocate(sizeof *lease);
    *lease = (struct lease){.next = key->leases,
                            .key = key,
                            .tracked = tracker_track(tracker, database, key->entry.key),
                            .stripes = stripes,
                            .version = version,
                            .ends_at = now + MILLISECONDS(view->settings->hot_keys.max_age),
                            .owner = owner};
    key->leases = lease;
    return lease;
}

struct lease *hot_store_lease(struct hot_store *store, uint32_t database, struct span name)
{
    struct map_entry *found = map_find(&store->keys, name);
    if (!found)
        return NULL;
    struct hot_key *key = CONTAINER_OF(found, struct hot_key, entry);
    struct lease **place = &key->leases;
    while (*place && (*place)->tracked->database != database)
        place = &(*place)->next;

    struct lease *lease = *place;
    uint64_t now = store->pool->worker->now;
    if (UNLIKELY(!lease))
        return begin_lease(store, key, database);
    if (UNLIKELY(hot_version(lease->stripes) != lease->version))
        end_changed_lease(store, place);
    else if (UNLIKELY(now >= LESSER(lease->ends_at, lease->tracked->expired_by)))
        end_lease(store, place);
    else
        return now < lease->tracked->lives_until && lease->tracked->state != KEY_UNKNOWABLE ? lease : NULL;
    return begin_lease(store, key, database);
}

struct copy *hot_store_find(struct lease *lease, enum protocol protocol, struct span command)
{
    struct map_entry *found = map_find(&lease->copies[protocol], command);
    if (!found)
        return NULL;
    struct copy *copy = CONTAINER_OF(found, struct copy, entry);
    if (copy->may_be_kept && UNLIKELY(!tracker_vouches_for(lease->tracked->tracker, copy->first_read_at))) {
        hot_store_drop(copy);
        return NULL;
    }
    list_remove(&copy->in_store);
    list_append(&copy->store->copies_by_use, &copy->in_store);
    return copy;
}

struct copy *hot_store_add(struct hot_store *store, struct lease *lease, enum protocol protocol,
                           struct span command)
{
    if (!take_room(store, size_of_copy(command.length, store), NULL))
        return NULL;
    struct copy *copy = allocate(sizeof *copy + command.length);
    *copy = (struct copy){.lease = lease,
                          .store = store,
                          .references = 2,
                          .first_read_at = store->pool->worker->now,
                          .protocol = (uint8_t)protocol,
                          .may_be_kept = lease->tracked->state == KEY_KNOWN,
                          .waiters_end = &copy->waiters,
                          .spilled = store->spill ? allocate_zeroed(1, sizeof(struct spilled)) : NULL};
    memcpy(copy->command, command.data, command.length);
    map_insert(&lease->copies[protocol], &copy->entry, (struct span){copy->command, command.length});
    list_append(&store->copies_by_use, &copy->in_store);
    return copy;
}

bool hot_store_keep(struct copy *copy, struct span reply)
{
    if (!take_room(copy->store, reply.length, copy))
        return false;
    copy->reply = allocate(reply.length);
    memcpy(copy->reply, reply.data, reply.length);
    copy->reply_length = reply.length;
    return true;
}
