#include "fleet/functions.h"

#include "fleet/node.h"
#include "fleet/pool.h"
#include "fleet/reply.h"

/* Count the node's libraries, list a peer's, load those. It outlives a node that goes away meanwhile. */
struct library_copy {
    struct fleet_node *node; /* NULL once stopped */
    size_t replies_due;
    bool interrupted;
};

/* Until a pool has served, nothing says which of two versions of a library is right: gaps are only filled. */
static bool is_starting(const struct fleet_node *node)
{
    return !node->pool->route;
}

static bool can_give(const struct fleet_node *peer)
{
    return peer->functions.state == FUNCTIONS_PRESENT && server_is_up(peer->primary) &&
           server_remote(peer->primary);
}

static struct fleet_node *richest_peer(const struct fleet_node *node)
{
    struct fleet_node *richest = NULL;
    LIST_EACH (item, &node->pool->nodes) {
        struct fleet_node *peer = CONTAINER_OF(item, struct fleet_node, link);
        if (can_give(peer) && (!richest || peer->functions.library_count > richest->functions.library_count))
            richest = peer;
    }
    return richest;
}

/* At start-up, a new and empty node may have answered before any that had something to give. */
static void supply_poorer_peers(const struct fleet_node *node)
{
    LIST_EACH (item, &node->pool->nodes) {
        struct fleet_node *peer = CONTAINER_OF(item, struct fleet_node, link);
        if (can_give(peer) && peer->functions.library_count < node->functions.library_count) {
            functions_doubt(peer);
            functions_supply(peer);
            fleet_node_review(peer);
        }
    }
}

static void end_step(struct library_copy *copy, const redisReply *reply)
{
    copy->interrupted |= !reply;
    if (--copy->replies_due > 0)
        return;
    struct fleet_node *node = copy->node;
    bool interrupted = copy->interrupted;
    free(copy);
    if (!node)
        return;
    node->functions.copy = NULL;
    node->functions.state = interrupted ? FUNCTIONS_IN_DOUBT : FUNCTIONS_PRESENT;
    if (interrupted)
        return;
    if (is_starting(node) && node->functions.library_count > 0)
        supply_poorer_peers(node);
    fleet_node_review(node);
}

static void on_loaded(void *context, const redisReply *reply)
{
    struct library_copy *copy = context;
    if (copy->node && reply_is_error(reply) &&
        !(is_starting(copy->node) && strstr(reply->str, "already exists")))
        log_warning("functions_not_copied", "pool %s, node %s refused a library: %.200s",
                    copy->node->pool->settings->name, copy->node->name, reply->str);
    end_step(copy, reply);
}

static void load_libraries(struct library_copy *copy, const redisReply *libraries)
{
    struct fleet_node *node = copy->node;
    struct remote *remote = server_remote(node->primary);
    copy->interrupted = !remote;
    for (size_t i = 0; remote && i < reply_count(libraries); i++) {
        struct span code = reply_text(reply_field(reply_element(libraries, i), "library_code"));
        copy->replies_due++;
        remote_command(remote, on_loaded, copy,
                       is_starting(node) ? "FUNCTION LOAD %b" : "FUNCTION LOAD REPLACE %b", code.data,
                       code.length);
    }
}

static void on_peer_listed(void *context, const redisReply *reply)
{
    struct library_copy *copy = context;
    if (copy->node && reply_count(reply) > 0)
        load_libraries(copy, reply);
    end_step(copy, reply);
}

static void on_counted(void *context, const redisReply *reply)
{
    struct library_copy *copy = context;
    struct fleet_node *node = copy->node;
    if (node && reply && !reply_is_error(reply)) {
        const struct fleet_node *peer = richest_peer(node);
        size_t offered = peer ? peer->functions.library_count : 0;
        if (peer && (!is_starting(node) || offered > reply_count(reply))) {
            copy->replies_due++;
            remote_command(server_remote(peer->primary), on_peer_listed, copy, "FUNCTION LIST WITHCODE");
        }
        node->functions.library_count = GREATER(offered, reply_count(reply));
    }
    end_step(copy, reply);
}

void functions_doubt(struct fleet_node *node)
{
    if (node->functions.copy)
        node->functions.copy->node = NULL;
    node->functions.copy = NULL;
    node->functions.state = FUNCTIONS_IN_DOUBT;
}

void functions_supply(struct fleet_node *node)
{
    struct remote *remote = server_remote(node->primary);
    if (node->functions.state != FUNCTIONS_IN_DOUBT || !remote)
        return;
    const char *version = node->primary->facts.version;
    if (version[0] && strverscmp(version, "7") < 0) {
        node->functions.state = FUNCTIONS_PRESENT;
        return;
    }
    struct library_copy *copy = allocate(sizeof *copy);
    *copy = (struct library_copy){.node = node, .replies_due = 1};
    node->functions.copy = copy;
    node->functions.state = FUNCTIONS_COPYING;
    remote_command(remote, on_counted, copy, "FUNCTION LIST");
}
