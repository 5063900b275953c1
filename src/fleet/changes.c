#include "fleet/changes.h"

#include "net/tls.h"

#include <inttypes.h>

#define MOST_NAMES 5

/* The nodes or users that changed in one way. */
struct tally {
    const char *verb;
    size_t count;
    struct text names;
};

static void tally_add(struct tally *tally, const char *name)
{
    if (tally->count++ < MOST_NAMES)
        text_printf(&tally->names, " %s", name);
}

static void tally_finish(struct tally *tally, struct text *out)
{
    if (tally->count > 0)
        text_printf(out, ", %s%s", tally->verb, text_string(&tally->names));
    if (tally->count > MOST_NAMES)
        text_printf(out, " and %zu more", tally->count - MOST_NAMES);
    text_free(&tally->names);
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
            tally_add(&removed, (*old++)->name);
        } else if (!*old || compare_nodes(old, fresh) > 0) {
            tally_add(&added, (*fresh++)->name);
        } else {
            if ((*old)->weight != (*fresh)->weight)
                tally_add(&reweighted, (*fresh)->name);
            if (!address_equals(&(*old)->address, &(*fresh)->address) ||
                !plan_sentinels_equal(&(*old)->sentinel, &(*fresh)->sentinel))
                tally_add(&readdressed, (*fresh)->name);
            old++;
            fresh++;
        }
    }
    free(before);
    free(after);

    tally_finish(&added, out);
    tally_finish(&removed, out);
    tally_finish(&reweighted, out);
    tally_finish(&readdressed, out);
}

static bool lists_equal(const struct config_strings *a, const struct config_strings *b)
{
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = strcmp(a->items[i], b->items[i]) == 0;
    return equal;
}

static bool user_is_as_before(const struct config_pool *old, const struct config_user *before,
                              const struct config_pool *settings, const struct config_user *user)
{
    bool equal = lists_equal(&before->passwords, &user->passwords) &&
                 lists_equal(&before->key_prefixes, &user->key_prefixes) &&
                 lists_equal(&before->channel_prefixes, &user->channel_prefixes);
    for (size_t i = 0; equal && i < config_command_count(settings); i++) {
        const struct command *command = config_command_at(settings, i);
        equal = config_user_may_run(old, before, command) == config_user_may_run(settings, user, command);
    }
    return equal;
}

static void describe_users(const struct config_pool *old, const struct config_pool *settings,
                           struct text *out)
{
    struct tally added = {.verb = "added user"};
    struct tally removed = {.verb = "removed user"};
    struct tally changed = {.verb = "changed user"};
    for (size_t i = 0; i < settings->user_count; i++) {
        const struct config_user *user = &settings->users[i];
        const struct config_user *before = config_user_named(old, span_of(user->name));
        if (!before)
            tally_add(&added, user->name);
        else if (!user_is_as_before(old, before, settings, user))
            tally_add(&changed, user->name);
    }
    for (size_t i = 0; i < old->user_count; i++)
        if (!config_user_named(settings, span_of(old->users[i].name)))
            tally_add(&removed, old->users[i].name);
    tally_finish(&added, out);
    tally_finish(&removed, out);
    tally_finish(&changed, out);
}

static bool command_rules_equal(const struct config_pool *old, const struct config_pool *settings)
{
    bool equal =
        old->commands.declared_count == settings->commands.declared_count &&
        memcmp(old->commands.refused, settings->commands.refused, command_count() * sizeof(bool)) == 0;
    for (size_t i = 0; equal && i < old->commands.declared_count; i++) {
        const struct command *a = &old->commands.declared[i];
        const struct command *b = &settings->commands.declared[i];
        equal = strcmp(a->name, b->name) == 0 && a->flags == b->flags && a->first_key == b->first_key &&
                a->last_key == b->last_key && a->key_step == b->key_step;
    }
    return equal;
}

static void describe_security(const struct pool_plan *old, const struct pool_plan *pool, struct text *out)
{
    describe_users(old->settings, pool->settings, out);
    if (!command_rules_equal(old->settings, pool->settings))
        text_printf(out, ", changed commands");
    if (tls_context_fingerprint(old->listener_tls) != tls_context_fingerprint(pool->listener_tls))
        text_printf(out, ", changed tls certificates");
    if (tls_context_fingerprint(old->node_tls) != tls_context_fingerprint(pool->node_tls))
        text_printf(out, ", changed node_tls certificates");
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
    describe_security(old, pool, &changes);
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

static void describe_process(const struct plan *previous, const struct plan *plan, struct text *out)
{
    const struct config *old = previous->config;
    const struct config *config = plan->config;
    const struct {
        const char *name;
        bool changed;
    } settings[] = {
        {"admin", previous->admin != plan->admin},
        {"control_socket", previous->control != plan->control},
        {"zone", strcmp(old->zone ? old->zone : "", config->zone ? config->zone : "") != 0},
        {"watch", old->watch != config->watch},
        {"drain_timeout", old->drain_timeout != config->drain_timeout},
        {"log", old->log.level != config->log.level || old->log.format != config->log.format},
        {"limits",
         old->limits.clients != config->limits.clients || old->limits.memory != config->limits.memory},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (settings[i].changed)
            text_printf(out, "; changed %s", settings[i].name);
}

void changes_describe(const struct plan *previous, const struct plan *plan, struct text *out)
{
    text_printf(out, "%s (%s)", plan->config->path, plan->config->version);
    size_t unchanged = out->length;
    if (!previous || previous->workers != plan->workers)
        text_printf(out, "; workers: %u", plan->workers);
    if (previous)
        describe_process(previous, plan, out);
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
