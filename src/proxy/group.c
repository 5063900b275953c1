#include "proxy/group.h"

#include "proxy/hold.h"
#include "proxy/walk.h"

#define KEYS_A_STEP 5000

struct group {
    struct list in_pool; /* in no list once it has been dropped */
    struct pool *pool;
    uint64_t move_id;
    struct text prefix, pattern;
    struct text walked; /* the IDs of the nodes that are done */
    struct call *waiting;
    bool had_one_source;
    bool busy, done;
    struct call revoking;
    struct walk walk;
};

static void group_free(struct group *group)
{
    text_free(&group->prefix);
    text_free(&group->pattern);
    text_free(&group->walked);
    walk_free(&group->walk);
    free(group);
}

static bool has_walked(const struct group *group, uint32_t id)
{
    for (size_t at = 0; at < group->walked.length; at += sizeof id) {
        if (memcmp(group->walked.data + at, &id, sizeof id) == 0)
            return true;
    }
    return false;
}

/* The next node that may hold keys of the group, or NO_NODE. If they were not together before, that is any.
 */
static uint32_t next_source(const struct group *group, const struct view *view)
{
    const struct ring_change *change = &view->route->change;
    struct span prefix = text_span(&group->prefix);
    for (uint32_t i = 0; i < placement_node_count(change->other); i++) {
        uint32_t node = change->other_nodes[i];
        if ((!group->had_one_source || node == way_other_owner(view->route, prefix)) &&
            way_includes_node(view->route, node) && node != placement_owner(view->placement, prefix) &&
            !has_walked(group, view->nodes[node]->id))
            return node;
    }
    return NO_NODE;
}

static void wake(struct group *group)
{
    const struct relocation *last = &group->walk.relocation;
    while (group->waiting) {
        struct request *request = CONTAINER_OF(group->waiting, struct request, call);
        group->waiting = request->call.next;
        if (last->error.length)
            hold_refuse(request, last->cause, text_span(&last->error));
        else
            request_resume(request);
    }
}

static void end_wait(struct group *group)
{
    wake(group);
    if (list_is_empty(&group->in_pool))
        group_free(group);
}

static void on_revoked(struct call *call, const struct reply *reply)
{
    struct group *group = CONTAINER_OF(call, struct group, revoking);
    group->busy = false;
    group->done = reply->bytes.span.data[0] == ':';
    walk_free(&group->walk);
    if (!group->done)
        relocation_fail(&group->walk.relocation, reply);
    end_wait(group);
}

static void step(struct group *group)
{
    struct view *view = group->pool->view;
    struct span prefix = text_span(&group->prefix);
    uint32_t node = next_source(group, view);
    group->done = node == NO_NODE && !group->walked.length;
    group->busy = !group->done;
    group->revoking.on_reply = on_revoked;
    if (node != NO_NODE)
        walk_step(&group->walk, view, node, KEYS_A_STEP);
    else if (group->busy)
        relocations_revoke(view_node_for(view, prefix), group->walk.database, prefix, &group->revoking);
}

static void on_walked(struct walk *walk)
{
    struct group *group = CONTAINER_OF(walk, struct group, walk);
    const struct view *view = walk->relocation.view;
    group->busy = false;
    if (walk_is_over(walk))
        text_append(&group->walked,
                    (struct span){(const char *)&view->nodes[walk->node]->id, sizeof(uint32_t)});
    if (view == group->pool->view && !walk->relocation.error.length && !list_is_empty(&group->in_pool))
        step(group);
    if (group->busy)
        return;
    /* Under another view the next source may be another node, and a cursor is good for one only. */
    memcpy(walk->cursor, "0", 2);
    end_wait(group);
}

static struct group *group_for(struct pool *pool, uint32_t database, struct span prefix)
{
    LIST_EACH (item, &pool->groups) {
        struct group *group = CONTAINER_OF(item, struct group, in_pool);
        if (group->walk.database == database && span_equals(text_span(&group->prefix), prefix))
            return group;
    }
    struct group *group = allocate_zeroed(1, sizeof *group);
    group->pool = pool;
    group->move_id = pool->view->route->change.move_id;
    text_append(&group->prefix, prefix);
    for (size_t i = 0; i < prefix.length; i++)
        text_append(&group->pattern, (struct span){(char[]){'\\', prefix.data[i]}, 2});
    text_append(&group->pattern, SPAN("*"));
    group->walk = (struct walk){
        .on_step = on_walked, .database = database, .pattern = text_span(&group->pattern), .cursor = "0"};
    list_append(&pool->groups, &group->in_pool);
    return group;
}

static bool await_prefix(struct request *request, uint32_t database, struct span prefix, bool had_one_source)
{
    const struct pool_route *route = request->view->route;
    had_one_source &= !placement_layout(route->change.other)->rollout.next;
    if (had_one_source && way_other_owner(route, prefix) == placement_owner(route->placement, prefix))
        return true;
    struct group *group = group_for(request->client->pool, database, prefix);
    group->had_one_source = had_one_source;
    if (!group->done && !group->busy)
        step(group);
    if (group->done)
        return true;
    request_park(request);
    request->call.next = group->waiting;
    group->waiting = &request->call;
    return false;
}

bool group_await(struct request *request, uint32_t database, struct span key)
{
    const struct ring_change *change = &request->view->route->change;
    const struct config_route *route = placement_together_route(request->view->placement, key);
    if (!route || change->phase != RING_MOVING)
        return true;
    const struct config_route *before = placement_together_route(change->other, route->prefix);
    return await_prefix(request, database, route->prefix,
                        before && span_equals(before->prefix, route->prefix));
}

bool group_await_pattern(struct request *request, uint32_t database, struct span key, struct span pattern)
{
    const struct ring_change *change = &request->view->route->change;
    const char *star = memchr(pattern.data, '*', pattern.length);
    if (!star || change->phase != RING_MOVING)
        return true;
    struct span prefix = {pattern.data, (size_t)(star - pattern.data)};
    struct span fixed = {prefix.data, prefix.length + 1};
    /* A pattern that may name keys of other nodes is refused later. */
    return !placement_together(request->view->placement, key, fixed) ||
           await_prefix(request, database, prefix, placement_together(change->other, prefix, fixed));
}

void groups_follow_view(struct pool *pool, bool closing)
{
    LIST_EACH (item, &pool->groups) {
        struct group *group = CONTAINER_OF(item, struct group, in_pool);
        if (!closing && group->move_id == pool->view->route->change.move_id)
            continue;
        list_remove(item);
        if (!group->busy)
            group_free(group);
    }
}
