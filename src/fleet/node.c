#include "fleet/node.h"

#include "fleet/fleet.h"
#include "fleet/pool.h"
#include "fleet/sentinel.h"

static bool is_failing_over(const struct fleet_node *node)
{
    return node->sentinel && sentinel_is_failing_over(node->sentinel);
}

bool fleet_node_is_healthy(const struct fleet_node *node)
{
    /* A restart too quick to eject the node is no reason to fail requests while its libraries are copied. */
    return server_is_up(node->primary) && !is_failing_over(node) &&
           (node->functions.state == FUNCTIONS_PRESENT || node->state == NODE_UP);
}

static enum node_state decide_state(struct fleet_node *node, bool warming)
{
    bool healthy = fleet_node_is_healthy(node);
    enum node_state state = healthy ? NODE_UP : warming && !node->was_out ? NODE_HELD : NODE_DOWN;
    if (outage_governs(node))
        state = outage_decide(node, healthy, warming);
    return !reshard_admits(node, healthy) && state == NODE_UP ? NODE_HELD : state;
}

static bool is_warming(const struct fleet_node *node)
{
    if (!node->primary)
        return node->sentinel && sentinel_is_asking(node->sentinel);
    if (node->primary->health.state == HEALTH_UNKNOWN)
        return true;
    return server_is_up(node->primary) && node->functions.state != FUNCTIONS_PRESENT;
}

const char *fleet_node_fault(const struct fleet_node *node)
{
    if (!node->primary)
        return sentinel_fault(node->sentinel);
    if (is_failing_over(node))
        return "Sentinel is promoting a replica";
    if (server_is_up(node->primary))
        return node->functions.state != FUNCTIONS_PRESENT
                   ? "it is being given the pool's function libraries"
                   : "it answers, and is being checked before it serves";
    return node->primary->fault.length > 0 ? text_string(&node->primary->fault) : "it has not answered yet";
}

static void set_warming(struct fleet_node *node, bool warming)
{
    node->pool->fleet->warming_nodes -= node->warming;
    node->pool->fleet->warming_nodes += warming;
    node->warming = warming;
}

void fleet_node_review(struct fleet_node *node)
{
    bool warming = is_warming(node);
    enum node_state state = decide_state(node, warming);
    bool was_out =
        state == NODE_HELD ? node->was_out || node->absence.stage == STAGE_LEAVING : state != NODE_UP;
    const struct server *reader = replicas_choose(node);
    uint32_t incarnation = node->primary ? node->primary->incarnation : node->id;
    uint32_t reader_incarnation = reader ? reader->incarnation : 0;

    if (state != node->state || was_out != node->was_out || incarnation != node->incarnation ||
        reader_incarnation != node->reader_incarnation || warming != node->warming)
        fleet_pool_changed(node->pool);
    node->state = state;
    node->was_out = was_out;
    node->incarnation = incarnation;
    node->reader_incarnation = reader_incarnation;
    set_warming(node, warming);
}

void fleet_node_fill_route(const struct fleet_node *node, struct node_route *route)
{
    route->id = node->id;
    route->state = node->state;
    route->was_out = node->was_out;
    route->forgotten = node->forgotten;
    if (outage_governs(node))
        outage_name_links(node, route->link_name);
    route->incarnation = node->incarnation;
    route->reader_incarnation = node->reader_incarnation;
    if (node->primary)
        route->primary = server_endpoint(node->primary);
    if (node->replicas.reader)
        route->reader = server_endpoint(node->replicas.reader);
}

void fleet_node_log_change(struct fleet_node *node)
{
    bool down = node->was_out;
    if (down == node->logged_down || (down && node->warming))
        return;
    node->logged_down = down;
    const char *pool = node->pool->settings->name;
    struct address_text where = {"no address"};
    if (node->primary)
        where = address_format(&node->primary->address);
    if (down)
        log_warning("node_down", "pool %s, node %s (%s): %s", pool, node->name, where.string,
                    fleet_node_fault(node));
    else
        log_info("node_up", "pool %s, node %s (%s)", pool, node->name, where.string);
}

static void note_identity(struct fleet_node *node, const struct server_facts *facts)
{
    if (strcmp(node->seen.version, facts->version) != 0)
        fleet_pool_changed(node->pool);
    if (strcmp(node->seen.run_id, facts->run_id) != 0) {
        if (node->seen.run_id[0])
            log_info("node_restarted", "pool %s, node %s is served by a different process",
                     node->pool->settings->name, node->name);
        functions_doubt(node);
        outage_doubt(node);
    }
    node->seen = *facts;
}

static void on_primary_probed(void *context)
{
    struct fleet_node *node = context;
    if (node->primary->passed) {
        note_identity(node, &node->primary->facts);
        replicas_note_primary(node);
    } else if (node->sentinel) {
        sentinel_hurry(node->sentinel);
    }
    if (server_is_up(node->primary))
        functions_supply(node);
    else
        functions_doubt(node);
    fleet_node_review(node);
}

static void on_primary_broken(void *context)
{
    outage_doubt(context);
    fleet_node_review(context);
}

struct server *fleet_node_open_server(struct fleet_node *node, enum server_kind kind,
                                      const struct address *address, void (*on_probed)(void *node))
{
    const struct config_pool *settings = node->pool->settings;
    return server_open(node->pool, &(struct server_options){.kind = kind,
                                                            .address = address,
                                                            .user = settings->node_user,
                                                            .password = settings->node_password,
                                                            .on_probed = on_probed,
                                                            .context = node});
}

static void close_primary(struct fleet_node *node)
{
    functions_doubt(node);
    outage_doubt(node);
    presence_close(node);
    server_close(node->primary);
    node->primary = NULL;
}

/* Makes the servers match the settings and what the Sentinels say. */
static void arrange_servers(void *context)
{
    struct fleet_node *node = context;
    const struct address *address =
        node->sentinel ? sentinel_primary(node->sentinel) : &node->settings->address;
    if (address && !(node->primary && address_equals(&node->primary->address, address))) {
        if (node->primary && node->sentinel)
            log_info("primary_changed", "pool %s, node %s: Sentinel replaced %s with %s",
                     node->pool->settings->name, node->name, address_format(&node->primary->address).string,
                     address_format(address).string);
        close_primary(node);
        node->primary = fleet_node_open_server(node, node->sentinel ? SERVER_ELECTED : SERVER_CONFIGURED,
                                               address, on_primary_probed);
        node->primary->on_broken = on_primary_broken;
    }
    replicas_arrange(node, node->sentinel ? sentinel_replicas(node->sentinel) : NULL);
    fleet_node_review(node);
}

static void close_servers(struct fleet_node *node)
{
    close_primary(node);
    replicas_close(node);
    sentinel_close(node->sentinel);
    node->sentinel = NULL;
}

void fleet_node_configure(struct fleet_node *node, const struct config_node *settings,
                          struct config_layout *layout)
{
    if (node->settings && (node->access != node->pool->access ||
                           !plan_sentinels_equal(&node->settings->sentinel, &settings->sentinel)))
        close_servers(node);
    config_layout_retain(layout);
    config_layout_release(node->layout);
    node->layout = layout;
    node->settings = settings;
    node->access = node->pool->access;

    if (settings->sentinel.group && !node->sentinel)
        node->sentinel = sentinel_open(node->pool, &settings->sentinel, arrange_servers, node);
    arrange_servers(node);
}

void fleet_node_suspect(struct fleet_node *node)
{
    if (server_is_up(node->primary))
        server_hurry(node->primary);
    if (node->replicas.reader)
        server_hurry(node->replicas.reader);
    if (node->sentinel)
        sentinel_hurry(node->sentinel);
}

struct fleet_node *fleet_node_new(struct fleet_pool *pool, const char *name)
{
    struct fleet_node *node = allocate_zeroed(1, sizeof *node);
    node->name = duplicate_string(name);
    node->id = fleet_new_id(pool->fleet);
    node->pool = pool;
    node->state = NODE_HELD;
    list_append(&pool->nodes, &node->link);
    map_insert(&pool->nodes_by_name, &node->by_name, span_of(node->name));
    map_insert(&pool->fleet->nodes_by_id, &node->by_id,
               (struct span){(const char *)&node->id, sizeof node->id});
    return node;
}

void fleet_node_free(struct fleet_node *node)
{
    close_servers(node);
    outage_forget(node);
    text_free(&node->seat.head);
    set_warming(node, false);
    list_remove(&node->link);
    map_remove(&node->pool->nodes_by_name, &node->by_name);
    map_remove(&node->pool->fleet->nodes_by_id, &node->by_id);
    config_layout_release(node->layout);
    free(node->name);
    free(node);
}
