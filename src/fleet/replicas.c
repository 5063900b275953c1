#include "fleet/replicas.h"

#include "fleet/node.h"
#include "fleet/pool.h"

static void on_replica_probed(void *node)
{
    fleet_node_review(node);
}

static struct replica *find_replica(const struct replicas *replicas, const struct address *address)
{
    for (size_t i = 0; i < replicas->count; i++)
        if (replicas->items[i].server && address_equals(&replicas->items[i].server->address, address))
            return &replicas->items[i];
    return NULL;
}

static void want_replica(struct fleet_node *node, struct replicas *old, const struct address *address,
                         const char *zone)
{
    struct replicas *replicas = &node->replicas;
    if (find_replica(replicas, address))
        return;
    struct replica *kept = find_replica(old, address);
    struct server *server =
        kept ? kept->server : fleet_node_open_server(node, SERVER_REPLICA, address, on_replica_probed);
    if (kept)
        kept->server = NULL;
    replicas->items = reallocate(replicas->items, replicas->count + 1, sizeof *replicas->items);
    replicas->items[replicas->count++] = (struct replica){server, zone};
}

static void close_set(struct fleet_node *node, struct replicas *set)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->items[i].server == node->replicas.reader)
            node->replicas.reader = NULL;
        server_close(set->items[i].server);
    }
    free(set->items);
    set->items = NULL;
    set->count = 0;
}

void replicas_arrange(struct fleet_node *node, const struct config_addresses *reported)
{
    struct replicas old = node->replicas;
    node->replicas.items = NULL;
    node->replicas.count = 0;
    if (node->pool->settings->replica_reads.enabled) {
        for (size_t i = 0; i < node->settings->replica_count; i++)
            want_replica(node, &old, &node->settings->replicas[i].address, node->settings->replicas[i].zone);
        for (size_t i = 0; reported && i < reported->count; i++)
            want_replica(node, &old, &reported->items[i], NULL);
    }
    close_set(node, &old);
}

void replicas_close(struct fleet_node *node)
{
    close_set(node, &node->replicas);
}

void replicas_note_primary(struct fleet_node *node)
{
    const struct config_pool *settings = node->pool->settings;
    const struct server_facts *facts = &node->primary->facts;
    if (settings->replica_reads.enabled)
        lag_record(&node->replicas.primary_offsets, (struct lag_sample){facts->offset_read_at, facts->offset},
                   settings->replica_reads.max_lag);
}

/* One failed probe is enough to stop reading from a replica, since the primary can always stand in. */
static bool can_serve(const struct fleet_node *node, const struct server *replica)
{
    const struct server_facts *facts = &replica->facts;
    return server_is_up(node->primary) && server_is_up(replica) && replica->health.streak == 0 &&
           facts->is_linked && strcmp(facts->replication_id, node->primary->facts.replication_id) == 0 &&
           lag_is_within(&node->replicas.primary_offsets,
                         (struct lag_sample){facts->offset_read_at, facts->offset},
                         node->pool->settings->replica_reads.max_lag);
}

static bool is_our_zone(const struct fleet_node *node, const char *zone)
{
    const char *ours = node->pool->config->zone;
    return ours && zone && strcmp(ours, zone) == 0;
}

/* After a promotion the primary is one of the listed replicas, and the node's own zone no longer says where.
 */
static const char *primary_zone(const struct fleet_node *node)
{
    const struct replica *listed =
        node->primary ? find_replica(&node->replicas, &node->primary->address) : NULL;
    return listed ? listed->zone : node->settings->zone;
}

const struct server *replicas_choose(struct fleet_node *node)
{
    enum {
        FAR_PRIMARY,
        FAR_REPLICA,
        NEAR_PRIMARY,
        NEAR_REPLICA
    };
    struct replicas *replicas = &node->replicas;
    struct server *best = NULL;
    int best_rank = is_our_zone(node, primary_zone(node)) ? NEAR_PRIMARY : FAR_PRIMARY;
    /* Among equals, stay with the reader; failing that, let each proxy start its search somewhere else. */
    size_t first = replicas->count > 1 ? uv_hrtime() / 1000 % replicas->count : 0;
    for (size_t i = 0; i < replicas->count; i++) {
        const struct replica *replica = &replicas->items[(first + i) % replicas->count];
        int rank = is_our_zone(node, replica->zone) ? NEAR_REPLICA : FAR_REPLICA;
        if (can_serve(node, replica->server) &&
            (rank > best_rank || (rank == best_rank && replica->server == replicas->reader))) {
            best = replica->server;
            best_rank = rank;
        }
    }
    if (best != replicas->reader)
        log_info("reader_changed", "pool %s, node %s: reads go to %s", node->pool->settings->name, node->name,
                 best ? address_format(&best->address).string : "the primary");
    replicas->reader = best;
    return best;
}
