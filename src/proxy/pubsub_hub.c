/* Keeps a worker listening on the right nodes as views change. */
#include "proxy/pubsub_hub.h"

#include "proxy/access.h"

/* How long a node that has left the pool is still heard, for proxies that have not seen it leave. */
#define LINGER_MILLISECONDS 60000
#define RETRY_MILLISECONDS 1

static bool is_usable(const struct node *node)
{
    return node->route->state == NODE_UP && node->route->primary.length > 0;
}

size_t hub_choose_nodes(struct hub *hub, enum topic_kind kind, struct span name)
{
    const struct view *view = hub->pool->view;
    size_t count = 0;
    if (kind == TOPIC_PATTERN || (kind == TOPIC_CHANNEL && channel_is_from_keyspace(name))) {
        for (uint32_t i = 0; i < view->node_count; i++) {
            if (is_usable(view->nodes[i]))
                hub->chosen[count++] = view->nodes[i];
        }
    } else if (is_usable(pubsub_node_for(view, name))) {
        hub->chosen[count++] = pubsub_node_for(view, name);
    }
    /* While the ring changes, other proxies may be a step ahead or behind. */
    if (kind != TOPIC_PATTERN && count == 1 && view->route->change.other) {
        struct node *other = view->nodes[way_other_owner(view->route, name)];
        if (other != hub->chosen[0] && is_usable(other))
            hub->chosen[count++] = other;
    }
    return count;
}

static void on_timer(uv_timer_t *timer);

static void wake_within(struct hub *hub, uint64_t milliseconds)
{
    if (!uv_is_active((uv_handle_t *)&hub->timer) || uv_timer_get_due_in(&hub->timer) > milliseconds)
        uv_timer_start(&hub->timer, on_timer, milliseconds, 0);
}

static void on_timer(uv_timer_t *timer)
{
    struct hub *hub = CONTAINER_OF(timer, struct hub, timer);
    struct worker *worker = hub->pool->worker;
    worker_read_clock(worker);
    for (; hub->waiting; hub->waiting = hub->waiting->next)
        request_resume(CONTAINER_OF(hub->waiting, struct request, call));

    LIST_EACH (item, &hub->feeds) {
        struct feed *feed = CONTAINER_OF(item, struct feed, in_hub);
        if (!feed->left_at)
            continue;
        uint64_t lingered = (worker->now - feed->left_at) / MILLISECONDS(1);
        if (lingered >= LINGER_MILLISECONDS || list_is_empty(&feed->taps))
            feed_close(feed, false);
        else
            wake_within(hub, LINGER_MILLISECONDS - lingered);
    }
}

static void retry_soon(struct hub *hub, struct request *request)
{
    request_park(request);
    request->call.next = hub->waiting;
    hub->waiting = &request->call;
    wake_within(hub, RETRY_MILLISECONDS);
}

bool hub_await_workers(struct hub *hub, struct request *request)
{
    if (UNLIKELY(!hub->all_listening))
        hub->all_listening = census_all_listening(hub->seat, hub->pool->view->generation);
    if (!hub->all_listening)
        retry_soon(hub, request);
    return hub->all_listening;
}

bool pubsub_await(struct request *request, struct span channel)
{
    struct hub *hub = request->client->pool->hub;
    if (!hub_await_workers(hub, request))
        return false;
    /* Clients often publish without waiting for a SUBSCRIBE's reply, and must not overtake a link's start. */
    struct feed *feed = hub->opening_feeds ? feed_find(hub, pubsub_node_for(request->view, channel)) : NULL;
    if (!feed || !feed->opening || !feed->link->first)
        return true;
    retry_soon(hub, request);
    return false;
}

static void confirm_one(struct hub *hub)
{
    if (--hub->unconfirmed > 0)
        return;
    if (hub->seat)
        census_report_listening(hub->seat, hub->pool->view->generation);
    view_release(hub->held_view);
    hub->held_view = NULL;
}

/* A subscription that a new view calls for. It names its topic, which may be gone by the reply. */
struct move {
    struct call call;
    struct hub *hub;
    enum topic_kind kind;
    size_t length;
    char name[];
};

static void on_moved(struct call *call, const struct reply *reply)
{
    struct move *move = CONTAINER_OF(call, struct move, call);
    struct topic *topic = topic_find(move->hub, move->kind, (struct span){move->name, move->length});
    if (topic && value_is_error(reply->bytes.span))
        topic_disconnect(topic);
    confirm_one(move->hub);
    free(move);
}

static void start_move(struct hub *hub, struct topic *topic, struct feed *feed)
{
    struct span name = topic->entry.key;
    struct move *move = allocate(sizeof *move + name.length);
    *move = (struct move){.call.on_reply = on_moved, .hub = hub, .kind = topic->kind, .length = name.length};
    memcpy(move->name, name.data, name.length);
    hub->unconfirmed++;
    topic_tap(topic, feed, &move->call);
}

/* How a view saw a node, or NULL. */
static const struct node_route *route_in(const struct view *view, uint32_t node_id)
{
    for (uint32_t i = 0; i < view->node_count; i++) {
        if (view->route->nodes[i].id == node_id)
            return &view->route->nodes[i];
    }
    return NULL;
}

static void follow_with_topic(struct hub *hub, struct topic *topic, const struct view *previous)
{
    size_t count = topic->wanted ? hub_choose_nodes(hub, topic->kind, topic->entry.key) : 0;
    for (size_t i = 0; i < count; i++) {
        struct node *node = hub->chosen[i];
        if (topic_taps(topic, feed_find(hub, node)))
            continue;
        const struct node_route *before = route_in(previous, node->id);
        /* Another proxy may have seen it come back sooner, and published there. */
        if (before && before->was_out) {
            topic_disconnect(topic);
            return;
        }
        start_move(hub, topic, feed_for(hub, node));
    }
}

static void follow_with_feeds(struct hub *hub)
{
    const struct view *view = hub->pool->view;
    for (uint32_t i = 0; i < view->node_count; i++) {
        struct feed *feed = feed_find(hub, view->nodes[i]);
        if (feed)
            feed->node_id = view->nodes[i]->id;
    }
    LIST_EACH (item, &hub->feeds) {
        struct feed *feed = CONTAINER_OF(item, struct feed, in_hub);
        const struct node_route *route = route_in(view, feed->node_id);
        if (!route) {
            feed->left_at = feed->left_at ? feed->left_at : hub->pool->worker->now;
            wake_within(hub, RETRY_MILLISECONDS);
        } else if (route->was_out || feed_find(hub, view->nodes[route - view->route->nodes]) != feed) {
            feed_close(feed, true);
        } else {
            feed->left_at = 0;
        }
    }
}

static void disconnect_the_forbidden(struct hub *hub)
{
    for (struct map_entry *entry = NULL; (entry = map_next(&hub->subscriptions, entry));) {
        struct pairing of = CONTAINER_OF(entry, struct subscription, entry)->of;
        if (!access_allows_subscription(of.subscriber->client, of.topic->entry.key,
                                        of.topic->kind == TOPIC_PATTERN))
            client_close(of.subscriber->client, CLOSE_RECONFIGURED);
    }
}

static struct hub *hub_new(struct pool *pool)
{
    struct hub *hub = allocate_zeroed(1, sizeof *hub);
    hub->pool = pool;
    hub->seat = census_join(pool->id, pool->view->generation);
    hub->all_listening = true;
    list_init(&hub->feeds);
    uv_timer_init(&pool->worker->loop, &hub->timer);
    return hub;
}

void hub_follow_view(struct pool *pool, struct view *previous)
{
    if (!previous)
        pool->hub = hub_new(pool);
    struct hub *hub = pool->hub;
    hub->chosen = reallocate(hub->chosen, pool->view->node_count, sizeof(struct node *));
    if (!previous)
        return;

    hub->all_listening = false;
    if (hub->unconfirmed++ == 0)
        hub->held_view = view_retain(previous);
    if (previous->settings != pool->view->settings)
        disconnect_the_forbidden(hub);
    follow_with_feeds(hub);
    for (enum topic_kind kind = 0; kind < TOPIC_KIND_COUNT; kind++) {
        for (struct map_entry *entry = NULL; (entry = map_next(&hub->topics[kind], entry));)
            follow_with_topic(hub, CONTAINER_OF(entry, struct topic, entry), previous);
    }
    confirm_one(hub);
}

static void free_hub(uv_handle_t *timer)
{
    struct hub *hub = CONTAINER_OF(timer, struct hub, timer);
    free(hub->chosen);
    free(hub);
}

/* The hub outlives this by a turn, and so hears the last of its calls fail. */
void hub_close(struct pool *pool)
{
    struct hub *hub = pool->hub;
    LIST_EACH (item, &hub->feeds)
        feed_close(CONTAINER_OF(item, struct feed, in_hub), false);
    census_leave(hub->seat);
    hub->seat = NULL;
    uv_close((uv_handle_t *)&hub->timer, free_hub);
}
