/* Who is subscribed to what, and handing them its messages. */
#include "proxy/pubsub_hub.h"

#include "proxy/access.h"

const struct topic_words topic_words[TOPIC_KIND_COUNT] = {
    [TOPIC_CHANNEL] = {"subscribe", "unsubscribe", "message"},
    [TOPIC_PATTERN] = {"psubscribe", "punsubscribe", "pmessage"},
    [TOPIC_SHARD_CHANNEL] = {"ssubscribe", "sunsubscribe", "smessage"},
};

struct topic *topic_find(const struct hub *hub, enum topic_kind kind, struct span name)
{
    struct map_entry *entry = map_find(&hub->topics[kind], name);
    return entry ? CONTAINER_OF(entry, struct topic, entry) : NULL;
}

static struct topic *topic_new(struct hub *hub, enum topic_kind kind, struct span name)
{
    struct topic *topic = allocate_zeroed(1, sizeof *topic + name.length);
    topic->kind = kind;
    list_init(&topic->subscriptions);
    list_init(&topic->taps);
    memcpy(topic->name, name.data, name.length);
    map_insert(&hub->topics[kind], &topic->entry, (struct span){topic->name, name.length});
    return topic;
}

static struct span key_of(const struct pairing *pairing)
{
    return (struct span){(const char *)pairing, sizeof *pairing};
}

struct subscription *subscription_find(const struct hub *hub, struct subscriber *subscriber,
                                       enum topic_kind kind, struct span name)
{
    struct pairing sought = {subscriber, topic_find(hub, kind, name)};
    struct map_entry *entry = map_find(&hub->subscriptions, key_of(&sought));
    return entry ? CONTAINER_OF(entry, struct subscription, entry) : NULL;
}

struct subscription *subscription_new(struct hub *hub, struct subscriber *subscriber, enum topic_kind kind,
                                      struct span name)
{
    struct topic *topic = topic_find(hub, kind, name);
    if (!topic)
        topic = topic_new(hub, kind, name);
    struct subscription *subscription = allocate(sizeof *subscription);
    *subscription = (struct subscription){.of = {subscriber, topic}, .state = SUBSCRIPTION_JOINING};
    list_init(&subscription->questions);
    map_insert(&hub->subscriptions, &subscription->entry, key_of(&subscription->of));
    list_append(&topic->subscriptions, &subscription->in_topic);
    list_append(&subscriber->subscriptions[kind], &subscription->in_subscriber);
    topic->wanted++;
    return subscription;
}

void subscription_activate(struct hub *hub, struct subscription *subscription)
{
    struct topic *topic = subscription->of.topic;
    subscription->state = SUBSCRIPTION_ACTIVE;
    if (topic->counted++ > 0)
        census_add_surplus(hub->seat, topic->kind, topic->entry.key, 1);
}

void subscription_leave(struct hub *hub, struct subscription *subscription,
                        struct call *(*new_call)(void *context), void *context)
{
    if (subscription->state == SUBSCRIPTION_LEAVING)
        return;
    struct topic *topic = subscription->of.topic;
    if (subscription->state == SUBSCRIPTION_ACTIVE && --topic->counted > 0)
        census_add_surplus(hub->seat, topic->kind, topic->entry.key, -1);
    subscription->state = SUBSCRIPTION_LEAVING;
    topic->wanted--;

    LIST_EACH (item, &topic->taps) {
        struct tap *tap = CONTAINER_OF(item, struct tap, in_topic);
        struct call *call = new_call ? new_call(context) : NULL;
        if (topic->wanted == 0) {
            feed_ask(tap->feed, topic_words[topic->kind].unsubscribe, topic, call);
            tap_free(tap);
        } else if (call) {
            feed_ask(tap->feed, "ping", NULL, call);
        }
    }
}

void subscription_free(struct hub *hub, struct subscription *subscription)
{
    struct topic *topic = subscription->of.topic;
    subscription_leave(hub, subscription, NULL, NULL);
    map_remove(&hub->subscriptions, &subscription->entry);
    list_remove(&subscription->in_topic);
    list_remove(&subscription->in_subscriber);
    free(subscription);
    if (list_is_empty(&topic->subscriptions)) {
        map_remove(&hub->topics[topic->kind], &topic->entry);
        free(topic);
    }
}

/* In RESP3 a message differs only in its first byte. */
static struct bytes copy_as_push(struct span message)
{
    struct bytes push = bytes_keep(bytes_of(message));
    push.owner->data[0] = '>';
    return push;
}

static void keep_for_later(struct subscriber *subscriber, struct span message)
{
    struct client *client = subscriber->client;
    if (subscriber->early.length > client->pool->view->settings->limits.subscriber_output)
        client_close(client, CLOSE_OUTPUT_LIMIT);
    else
        text_append(&subscriber->early, message);
}

static bool waits_for(const struct subscription *subscription, const struct feed *feed)
{
    LIST_EACH (item, &subscription->questions) {
        if (CONTAINER_OF(item, struct question, in_subscription)->feed == feed)
            return true;
    }
    return false;
}

void topic_deliver(struct topic *topic, const struct feed *from, struct bytes message, struct span key)
{
    struct bytes encoded[PROTOCOL_COUNT] = {[RESP2] = message};
    LIST_EACH (item, &topic->subscriptions) {
        struct subscription *subscription = CONTAINER_OF(item, struct subscription, in_topic);
        struct subscriber *subscriber = subscription->of.subscriber;
        struct client *client = subscriber->client;
        if (waits_for(subscription, from) || client->phase >= CLIENT_ENDED ||
            (key.data && !access_shows_key(client, key)))
            continue;
        if (client->kind.protocol == RESP3 && !encoded[RESP3].owner)
            encoded[RESP3] = copy_as_push(message.span);
        if (UNLIKELY(subscription->state == SUBSCRIPTION_JOINING || subscriber->early.length))
            keep_for_later(subscriber, encoded[client->kind.protocol].span);
        else
            client_push(client, encoded[client->kind.protocol]);
    }
    blob_release(encoded[RESP3].owner);
}

void topic_disconnect(struct topic *topic)
{
    LIST_EACH (item, &topic->subscriptions) {
        struct subscription *subscription = CONTAINER_OF(item, struct subscription, in_topic);
        if (subscription->state != SUBSCRIPTION_LEAVING)
            client_close(subscription->of.subscriber->client, CLOSE_MISSED_MESSAGES);
    }
}
