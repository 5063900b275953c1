#include "fleet/changes.h"

#include <inttypes.h>

#define MOST_NAMES 5

/* The nodes that changed in one way. */
struct tally {
    const char *verb;
    size_t count;
    struct text names;
};

static void tally_add(struct tally *tally, const struct config_node *node)
{
    if (tally->count++ < MOST_NAMES)
        text_printf(&tally->names, " %s", node->name);
}

static int compare_nodes(const void *a, const void *b)
{
    return strcmp((*(const struct config_node *const *)a)->name,
                  (*(const struct config_node *const *)b)->name);
}

/* Ends with NULL. */
static const struct config_node **sorted_nodes(const struct placement *placement)
{
    uint32_t count = placement_node_count(placement);
    const struct config_node **nodes = allocate_zeroed(count + 1, sizeof(struct config_node *));
    for (uint32_t i = 0; i < count; i++)
        nodes[i] = placement_node(placement, i);
    qsort(nodes, count, sizeof(struct config_node *), compare_nodes);
    return nodes;
}

static void describe_nodes(const struct placement *previous, const struct placement *placement,
                           struct text *out)
{
    struct tally added = {.verb = "added"};
    struct tally removed = {.verb = "removed"};
    struct tally reweighted = {.verb = "reweighted"};
    struct tally readdressed = {.verb = "readdressed"};
    const struct config_node **before = sorted_nodes(previous);
    const struct config_node **after = sorted_nodes(placement);
    for (const struct config_node **old = before, **fresh = after; *old || *fresh;) {
        if (!*fresh || (*old && compare_nodes(old, fresh) < 0)) {
            tally_add(&removed, *old++);
        } else if (!*old || compare_nodes(old, fresh) > 0) {
            tally_add(&added, *fresh++);
        } else {
            if ((*old)->weight != (*fresh)->weight)
                tally_add(&reweighted, *fresh);
            if (!address_equals(&(*old)->address, &(*fresh)->address) ||
                !plan_sentinels_equal(&(*old)->sentinel, &(*fresh)->sentinel))
                tally_add(&readdressed, *fresh);
            old++;
            fresh++;
        }
    }
    free(before);
    free(after);

    struct tally *tallies[] = {&added, &removed, &reweighted, &readdressed};
    for (size_t i = 0; i < COUNT_OF(tallies); i++) {
        if (tallies[i]->count > 0)
            text_printf(out, ", %s%s", tallies[i]->verb, text_string(&tallies[i]->names));
        if (tallies[i]->count > MOST_NAMES)
            text_printf(out, " and %zu more", tallies[i]->count - MOST_NAMES);
        text_free(&tallies[i]->names);
    }
}

#define SETTING(member)                                                                                      \
    {                                                                                                        \
#member, offsetof(struct config_pool, member), sizeof(((struct config_pool *)0)->member)             \
    }

/* Those that hold no pointer, and so compare as bytes. */
static const struct {
    const char *name;
    size_t offset, size;
} plain_settings[] = {
    SETTING(mode),          SETTING(transactions), SETTING(timeouts),   SETTING(health),   SETTING(failover),
    SETTING(replica_reads), SETTING(limits),       SETTING(resharding), SETTING(hot_keys), SETTING(slowlog),
};

static void describe_settings(const struct config_pool *old, const struct config_pool *settings,
                              struct text *out)
{
    for (size_t i = 0; i < COUNT_OF(plain_settings); i++) {
        size_t offset = plain_settings[i].offset;
        if (memcmp((const char *)old + offset, (const char *)settings + offset, plain_settings[i].size) != 0)
            text_printf(out, ", changed %s", plain_settings[i].name);
    }
    if (!plan_access_equals(old, settings))
        text_printf(out, ", reconnected to its nodes");
}

static void describe_listeners(const struct pool_plan *pool, struct text *out)
{
    text_printf(out, "listening on");
    for (size_t i = 0; i < pool->listener_count; i++)
        text_printf(out, " %s", address_format(listener_address(pool->listeners[i])).string);
}

static void describe_pool(const struct pool_plan *old, const struct pool_plan *pool, struct text *out)
{
    struct text changes = {0};
    if (strcmp(old->settings->name, pool->settings->name) != 0)
        text_printf(&changes, ", renamed from %s", old->settings->name);
    if (old->listener_count != pool->listener_count ||
        memcmp(old->listeners, pool->listeners, pool->listener_count * sizeof(struct listener *)) != 0) {
        text_printf(&changes, ", ");
        describe_listeners(pool, &changes);
    }
    describe_nodes(old->placement, pool->placement, &changes);
    uint64_t fingerprint = placement_fingerprint(pool->placement);
    if (placement_fingerprint(old->placement) != fingerprint)
        text_printf(&changes, ", new ring %016" PRIx64, fingerprint);
    describe_settings(old->settings, pool->settings, &changes);
    if (changes.length > 0)
        text_printf(out, "; pool %s:%s", pool->settings->name, text_string(&changes) + 1);
    text_free(&changes);
}

static bool is_continued(const struct plan *plan, size_t old)
{
    for (size_t i = 0; i < plan->pool_count; i++)
        if (plan->pools[i].predecessor == (long)old)
            return true;
    return false;
}

void changes_describe(const struct plan *previous, const struct plan *plan, struct text *out)
{
    text_printf(out, "%s (%s)", plan->config->path, plan->config->version);
    size_t unchanged = out->length;
    if (!previous || previous->workers != plan->workers)
        text_printf(out, "; workers: %u", plan->workers);
    for (const struct pool_plan *pool = plan->pools; pool < plan->pools + plan->pool_count; pool++) {
        if (previous && pool->predecessor >= 0) {
            describe_pool(&previous->pools[pool->predecessor], pool, out);
            continue;
        }
        uint32_t count = placement_node_count(pool->placement);
        text_printf(out, "; pool %s: %s%u node%s, ", pool->settings->name, previous ? "added with " : "",
                    count, count == 1 ? "" : "s");
        describe_listeners(pool, out);
    }
    for (size_t old = 0; previous && old < previous->pool_count; old++)
        if (!is_continued(plan, old))
            text_printf(out, "; pool %s: removed", previous->pools[old].settings->name);
    if (out->length == unchanged)
        text_printf(out, "; pools, nodes and listeners are as before");
}
