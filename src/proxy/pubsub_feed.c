/* The listening links. They speak RESP2, which every server knows, and each command on them names one topic,
 * so that it gets exactly one reply. */
#include "proxy/pubsub_hub.h"

void tap_free(struct tap *tap)
{
    list_remove(&tap->in_topic);
    list_remove(&tap->in_feed);
    free(tap);
}

static void feed_free(struct feed *feed, bool missed)
{
    LIST_EACH (item, &feed->taps) {
        struct tap *tap = CONTAINER_OF(item, struct tap, in_feed);
        if (missed)
            topic_disconnect(tap->topic);
        tap_free(tap);
    }
    feed->hub->opening_feeds -= feed->opening;
    list_remove(&feed->in_hub);
    free(feed);
}

void feed_close(struct feed *feed, bool missed)
{
    link_close(feed->link);
    feed_free(feed, missed);
}

static void on_lost(struct link *link)
{
    struct feed *feed = link->context;
    feed_free(feed, feed->left_at == 0);
}

static void take_message(struct feed *feed, enum topic_kind kind, struct span rest, struct bytes message)
{
    struct span name = value_next(&rest).string;
    struct span channel = kind == TOPIC_PATTERN ? value_next(&rest).string : name;
    struct topic *topic = topic_find(feed->hub, kind, name);
    if (topic && !channel_is_reserved(channel))
        topic_deliver(topic, feed, message, message_key(channel, value_next(&rest).string));
}

static void on_push(struct link *link, struct bytes value)
{
    struct feed *feed = link->context;
    struct span rest = value.span;
    value_next(&rest);
    struct span word = value_next(&rest).string;
    for (enum topic_kind kind = 0; kind < TOPIC_KIND_COUNT; kind++) {
        if (span_equals(word, span_of(topic_words[kind].message))) {
            take_message(feed, kind, rest, value);
            return;
        }
    }
    feed->hub->opening_feeds -= feed->opening;
    feed->opening = false;
    link_answer(link, value);
}

struct feed *feed_find(const struct hub *hub, const struct node *node)
{
    const struct endpoint *sought = &node->route->primary;
    LIST_EACH (item, &hub->feeds) {
        struct feed *feed = CONTAINER_OF(item, struct feed, in_hub);
        if (endpoint_same_socket(&feed->endpoint, sought))
            return feed;
    }
    return NULL;
}

struct feed *feed_for(struct hub *hub, struct node *node)
{
    static const struct link_borrower borrower = {on_push, on_lost};
    struct feed *feed = feed_find(hub, node);
    if (feed)
        return feed;
    feed = allocate(sizeof *feed);
    *feed = (struct feed){.hub = hub, .endpoint = node->route->primary, .node_id = node->id, .opening = true};
    feed->link = node_open_listening_link(node, &borrower, feed);
    list_init(&feed->taps);
    list_append(&hub->feeds, &feed->in_hub);
    hub->opening_feeds++;
    return feed;
}

void feed_ask(struct feed *feed, const char *command, const struct topic *topic, struct call *call)
{
    struct text *frame = worker_text(feed->link->worker);
    resp_put_header(frame, '*', topic ? 2 : 1);
    resp_put_bulk(frame, span_of(command));
    if (topic)
        resp_put_bulk(frame, topic->entry.key);
    if (call)
        link_send(feed->link, bytes_of(text_span(frame)), call);
    else
        link_send_and_forget(feed->link, bytes_of(text_span(frame)));
}

bool topic_taps(const struct topic *topic, const struct feed *feed)
{
    LIST_EACH (item, &topic->taps) {
        if (CONTAINER_OF(item, struct tap, in_topic)->feed == feed)
            return true;
    }
    return false;
}

void topic_tap(struct topic *topic, struct feed *feed, struct call *call)
{
    if (!topic_taps(topic, feed)) {
        struct tap *tap = allocate(sizeof *tap);
        *tap = (struct tap){.topic = topic, .feed = feed};
        list_append(&topic->taps, &tap->in_topic);
        list_append(&feed->taps, &tap->in_feed);
    }
    feed_ask(feed, topic_words[topic->kind].subscribe, topic, call);
}
