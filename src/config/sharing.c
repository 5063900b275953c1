#include "config/sharing.h"

#include "config/reader.h"

/* The pools on one server. */
struct tenant {
    const struct config_pool *pool;
    struct tenant *next;
};

struct search {
    struct name_map servers;
    struct trespass at;
};

typedef bool visit_server(struct search *search, struct span server);

static bool add_tenant(struct search *search, struct span server)
{
    void **first = name_map_slot(&search->servers, server);
    struct tenant *added = arena_allocate(&search->servers.arena, 1, sizeof(*added));
    *added = (struct tenant){search->at.pool, *first};
    *first = added;
    return false;
}

/* A pool with no `database` flushes and sweeps all of them. */
static bool reaches_tenant(struct search *search, struct span server)
{
    const struct config_pool *pool = search->at.pool;
    for (const struct tenant *other = name_map_get(&search->servers, server); other; other = other->next) {
        if (other->pool != pool && (pool->database == 0 || pool->database == other->pool->database)) {
            search->at.victim = other->pool;
            return true;
        }
    }
    return false;
}

static bool visit_address(struct search *search, visit_server *visit, const struct address *address,
                          const char *group)
{
    struct text server = {0};
    text_printf(&server, "%s %s", group ? group : "", endpoint_key(address).string);
    bool stop = visit(search, text_span(&server));
    text_free(&server);
    return stop;
}

static bool visit_node(struct search *search, visit_server *visit, const struct config_node *node)
{
    search->at.node = node;
    bool stop = !node->sentinel.group && visit_address(search, visit, &node->address, NULL);
    for (size_t i = 0; !stop && i < node->sentinel.addresses.count; i++)
        stop = visit_address(search, visit, &node->sentinel.addresses.items[i], node->sentinel.group);
    for (size_t i = 0; !stop && i < node->replica_count; i++)
        stop = visit_address(search, visit, &node->replicas[i].address, NULL);
    return stop;
}

/* Stops, and leaves its place in `search`, when a visit returns true. */
static bool visit_pool(struct search *search, visit_server *visit, const struct config_pool *pool)
{
    for (const struct config_layout *layout = pool->layout; layout; layout = layout->rollout.next) {
        search->at = (struct trespass){.pool = pool, .layout = layout};
        for (size_t i = 0; i < layout->node_count; i++)
            if (visit_node(search, visit, &layout->nodes[i]))
                return true;
    }
    return false;
}

bool sharing_find_trespass(const struct config_pool *pools, size_t count, enum pool_mode victim_mode,
                           struct trespass *found)
{
    struct search search = {0};
    for (size_t i = 0; i < count; i++)
        if (pools[i].mode == victim_mode)
            visit_pool(&search, add_tenant, &pools[i]);
    /* Caches come first, since a flush is the greater harm and needs another remedy. */
    bool any = false;
    for (size_t i = 0; !any && i < count; i++)
        any = pools[i].mode == MODE_CACHE && visit_pool(&search, reaches_tenant, &pools[i]);
    for (size_t i = 0; !any && i < count; i++)
        any = pools[i].resharding.enabled && visit_pool(&search, reaches_tenant, &pools[i]);
    *found = search.at;
    name_map_free(&search.servers);
    return any;
}
