#include "fleet/plan.h"

#include "fleet/cpus.h"

static bool strings_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool plan_access_equals(const struct config_pool *a, const struct config_pool *b)
{
    return strings_equal(a->node_user, b->node_user) && strings_equal(a->node_password, b->node_password) &&
           a->database == b->database && a->node_tls.enabled == b->node_tls.enabled &&
           a->node_tls.verify == b->node_tls.verify &&
           strings_equal(a->node_tls.server_name, b->node_tls.server_name);
}

bool plan_sentinels_equal(const struct config_sentinel *a, const struct config_sentinel *b)
{
    if (!strings_equal(a->group, b->group) || !strings_equal(a->user, b->user) ||
        !strings_equal(a->password, b->password) || a->addresses.count != b->addresses.count)
        return false;
    for (size_t i = 0; i < a->addresses.count; i++)
        if (!address_equals(&a->addresses.items[i], &b->addresses.items[i]))
            return false;
    return true;
}

/* Nodes are compared as well as the text, because that leaves out Sentinel passwords. */
static bool layouts_equal(const struct config_layout *a, const struct config_layout *b)
{
    struct text first = {0};
    struct text second = {0};
    config_layout_format(a, &first);
    config_layout_format(b, &second);
    bool equal = span_equals(text_span(&first), text_span(&second));
    text_free(&first);
    text_free(&second);
    for (; equal && a && b; a = a->rollout.next, b = b->rollout.next)
        for (size_t i = 0; equal && i < a->node_count; i++)
            equal = plan_sentinels_equal(&a->nodes[i].sentinel, &b->nodes[i].sentinel);
    return equal;
}

static struct listener *find_listener(const struct pool_plan *pool, const struct address *address)
{
    for (size_t i = 0; i < pool->listener_count; i++)
        if (address_equals(&pool->settings->listen.items[i], address))
            return pool->listeners[i];
    return NULL;
}

static bool has_same_name(const struct config_pool *settings, const struct pool_plan *old)
{
    return strcmp(settings->name, old->settings->name) == 0;
}

static bool shares_listener(const struct config_pool *settings, const struct pool_plan *old)
{
    for (size_t i = 0; i < settings->listen.count; i++)
        if (find_listener(old, &settings->listen.items[i]))
            return true;
    return false;
}

static void match_pools(struct plan *plan, const struct plan *previous)
{
    bool (*const rules[])(const struct config_pool *, const struct pool_plan *) = {has_same_name,
                                                                                   shares_listener};
    bool *taken = allocate_zeroed(previous->pool_count, sizeof *taken);
    for (size_t rule = 0; rule < COUNT_OF(rules); rule++) {
        for (struct pool_plan *pool = plan->pools; pool < plan->pools + plan->pool_count; pool++) {
            for (size_t old = 0; pool->predecessor < 0 && old < previous->pool_count; old++) {
                if (!taken[old] && rules[rule](pool->settings, &previous->pools[old])) {
                    taken[old] = true;
                    pool->predecessor = (long)old;
                }
            }
        }
    }
    free(taken);
}

static bool open_listeners(struct pool_plan *pool, const struct plan *previous, struct text *error)
{
    const struct config_addresses *addresses = &pool->settings->listen;
    pool->listeners = allocate_zeroed(addresses->count, sizeof(struct listener *));
    for (size_t i = 0; i < addresses->count; i++) {
        struct listener *kept = NULL;
        for (size_t old = 0; !kept && old < previous->pool_count; old++)
            kept = find_listener(&previous->pools[old], &addresses->items[i]);
        pool->listeners[i] = kept ? listener_retain(kept) : listener_open(&addresses->items[i], error);
        if (!pool->listeners[i])
            return false;
        pool->listener_count++;
    }
    return true;
}

static struct tls_files files_of(const struct config_tls *tls)
{
    return (struct tls_files){tls->certificate, tls->key, tls->ca, tls->verify};
}

static bool load_certificates(struct pool_plan *pool, struct text *error)
{
    if (pool->settings->tls.enabled) {
        struct tls_files files = files_of(&pool->settings->tls);
        pool->listener_tls = tls_context_for_listener(&files, error);
        if (!pool->listener_tls)
            return false;
    }
    if (pool->settings->node_tls.enabled) {
        struct tls_files files = files_of(&pool->settings->node_tls);
        pool->node_tls = tls_context_for_dialer(&files, error);
        if (!pool->node_tls)
            return false;
    }
    return true;
}

static void build_placement(struct pool_plan *pool, const struct plan *previous)
{
    struct placement *old = pool->predecessor < 0 ? NULL : previous->pools[pool->predecessor].placement;
    if (old && layouts_equal(placement_layout(old), pool->settings->layout))
        pool->placement = placement_retain(old);
    else if (old)
        pool->placement = placement_rebuild(old, pool->settings->layout);
    else
        pool->placement = placement_build(pool->settings->layout);
}

static bool prepare_pools(struct plan *plan, const struct plan *previous, struct text *error)
{
    struct text cause = {0};
    bool ready = true;
    for (size_t i = 0; ready && i < plan->pool_count; i++) {
        struct pool_plan *pool = &plan->pools[i];
        ready = load_certificates(pool, &cause) && open_listeners(pool, previous, &cause);
        if (!ready)
            text_printf(error, "pool %s: %s", pool->settings->name, text_string(&cause));
    }
    text_free(&cause);
    for (size_t i = 0; ready && i < plan->pool_count; i++)
        build_placement(&plan->pools[i], previous);
    return ready;
}

static bool open_own_sockets(struct plan *plan, struct text *error)
{
    const struct config *config = plan->config;
    struct text cause = {0};
    if (config->admin && !(plan->admin = listener_open(config->admin, &cause)))
        text_printf(error, "admin: %s", text_string(&cause));
    else if (config->control_socket) {
        struct address address;
        REQUIRE(!address_parse(config->control_socket, &address));
        plan->control = listener_open_private(&address, &cause);
        if (!plan->control)
            text_printf(error, "control_socket: %s", text_string(&cause));
    }
    bool opened = cause.length == 0;
    text_free(&cause);
    return opened;
}

struct plan *plan_prepare(const char *path, const struct plan *previous, struct text *error)
{
    static const struct plan nothing;
    if (!previous)
        previous = &nothing;
    struct config *config = config_load(path, error);
    if (!config)
        return NULL;

    struct plan *plan = allocate_zeroed(1, sizeof *plan);
    plan->config = config;
    plan->workers = config->workers > 0 ? config->workers : cpus_usable();
    plan->pool_count = config->pool_count;
    plan->pools = allocate_zeroed(plan->pool_count, sizeof *plan->pools);
    for (size_t i = 0; i < plan->pool_count; i++)
        plan->pools[i] = (struct pool_plan){.settings = &config->pools[i], .predecessor = -1};
    match_pools(plan, previous);
    if (open_own_sockets(plan, error) && prepare_pools(plan, previous, error))
        return plan;
    plan_free(plan);
    return NULL;
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
    for (struct pool_plan *pool = plan->pools; pool < plan->pools + plan->pool_count; pool++) {
        for (size_t i = 0; i < pool->listener_count; i++)
            listener_release(pool->listeners[i]);
        free(pool->listeners);
        tls_context_release(pool->listener_tls);
        tls_context_release(pool->node_tls);
        if (pool->placement)
            placement_release(pool->placement);
    }
    listener_release(plan->admin);
    listener_release(plan->control);
    config_release(plan->config);
    free(plan->pools);
    free(plan);
}
