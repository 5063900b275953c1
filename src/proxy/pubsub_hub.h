/* Private to the pubsub files: one worker's subscriptions in one pool.
 *
 *   subscriber --< subscription >-- topic --< tap >-- feed
 *   (a client)                  (a channel or       (the worker's one listening
 *                                a pattern)          link to a node)
 *
 * A message is published on one node only, so a topic can tap any number of feeds and hear it once. */
#pragma once

#include "base/map.h"
#include "proxy/client.h"
#include "proxy/pubsub_census.h"

/* Redis's words for each kind of topic. */
struct topic_words {
    const char *subscribe, *unsubscribe, *message;
};
extern const struct topic_words topic_words[TOPIC_KIND_COUNT];

struct hub {
    struct pool *pool;
    struct census_seat *seat;
    struct map topics[TOPIC_KIND_COUNT];
    struct map subscriptions;
    struct list feeds;
    struct node **chosen; /* scratch, with room for the view's nodes */

    size_t unconfirmed;     /* subscriptions that new views called for */
    struct view *held_view; /* until those are confirmed */
    bool all_listening;     /* every worker is known to listen by the current view */
    size_t opening_feeds;
    struct call *waiting; /* the calls of parked requests, which serve as the list's links */
    uv_timer_t timer;
    const struct request *latest_publish; /* while it is in flight */
};

struct topic {
    struct map_entry entry; /* its key is the name */
    enum topic_kind kind;
    struct list subscriptions;
    struct list taps;
    size_t wanted;  /* subscriptions that are not leaving */
    size_t counted; /* those of them that are confirmed */
    char name[];
};

struct subscriber {
    struct client *client;
    struct list subscriptions[TOPIC_KIND_COUNT];
    size_t counts[TOPIC_KIND_COUNT]; /* as the client has been told */
    struct text early;               /* messages that must follow a confirmation still to be sent */
};

struct subscription {
    struct map_entry entry; /* its key is `of` */
    struct pairing {
        struct subscriber *subscriber;
        struct topic *topic;
    } of;
    enum {
        SUBSCRIPTION_JOINING,
        SUBSCRIPTION_ACTIVE,
        SUBSCRIPTION_LEAVING, /* still gets the messages that are on their way */
    } state;
    struct list in_topic;
    struct list in_subscriber;
    struct list questions; /* while joining */
};

/* A command on a feed that a client waits for. Messages ahead of the reply are older than the command. */
struct question {
    struct call call;
    struct change *change;
    const struct feed *feed; /* set only when joining; it may be gone, so it serves only to compare */
    struct list in_subscription;
};

struct feed {
    struct hub *hub;
    struct link *link;
    struct endpoint endpoint; /* its identity, so that a renamed node is not heard twice */
    uint32_t node_id;
    bool opening;     /* it has answered nothing yet */
    uint64_t left_at; /* when its node left the pool, or 0 */
    struct list taps;
    struct list in_hub;
};

struct tap {
    struct topic *topic;
    struct feed *feed;
    struct list in_topic;
    struct list in_feed;
};

/* pubsub_feed.c */

/* NULL if there is none. */
struct feed *feed_find(const struct hub *hub, const struct node *node);
struct feed *feed_for(struct hub *hub, struct node *node);

/* With `missed`, also disconnects whoever relies on it. */
void feed_close(struct feed *feed, bool missed);

/* Sends one command, which gets one reply. `call` may be NULL. */
void feed_ask(struct feed *feed, const char *command, const struct topic *topic, struct call *call);

bool topic_taps(const struct topic *topic, const struct feed *feed);

/* Subscribes on the node, even if that was done before: the reply marks a place among the messages. */
void topic_tap(struct topic *topic, struct feed *feed, struct call *call);
void tap_free(struct tap *tap);

/* pubsub_topic.c */

/* Each is NULL if there is none. */
struct topic *topic_find(const struct hub *hub, enum topic_kind kind, struct span name);
struct subscription *subscription_find(const struct hub *hub, struct subscriber *subscriber,
                                       enum topic_kind kind, struct span name);
struct subscription *subscription_new(struct hub *hub, struct subscriber *subscriber, enum topic_kind kind,
                                      struct span name);
void subscription_activate(struct hub *hub, struct subscription *subscription);

/* Unsubscribes on the nodes if it is its topic's last. Where `new_call` is given, a call from it goes to each
 * of the topic's nodes, and is answered behind every message that the subscription is owed. */
void subscription_leave(struct hub *hub, struct subscription *subscription,
                        struct call *(*new_call)(void *context), void *context);
void subscription_free(struct hub *hub, struct subscription *subscription);

/* `message` is a node's whole RESP2 frame. */
void topic_deliver(struct topic *topic, const struct feed *from, struct bytes message, struct span key);
void topic_disconnect(struct topic *topic);

/* pubsub_hub.c */

/* The nodes to listen on for a topic under the current view. Fills hub->chosen and returns how many. */
size_t hub_choose_nodes(struct hub *hub, enum topic_kind kind, struct span name);

/* True once every worker listens by the current view. Otherwise it has parked the request. */
bool hub_await_workers(struct hub *hub, struct request *request);

void hub_follow_view(struct pool *pool, struct view *previous);
void hub_close(struct pool *pool);

/* pubsub_reserved.c */

/* The key that a keyspace notification is about. Any other message gives NULL data. */
struct span message_key(struct span channel, struct span payload);
bool channel_is_reserved(struct span channel);
bool channel_is_from_keyspace(struct span channel);
