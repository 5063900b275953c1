/* What other features need of publish and subscribe. */
#pragma once

#include "proxy/request.h"

enum topic_kind {
    TOPIC_CHANNEL,
    TOPIC_PATTERN,
    TOPIC_SHARD_CHANNEL,
    TOPIC_KIND_COUNT
};

/* True if the client may use the channel or pattern. Otherwise it has rejected the request. */
bool pubsub_admit(struct request *request, enum topic_kind kind, struct span name);

/* True if this proxy's subscribers listen where the request's view would publish. Otherwise it has parked the
 * request, which is dispatched afresh a moment later: so ask before acting. */
bool pubsub_await(struct request *request, struct span channel);

/* Where messages for a channel are published. */
static inline struct node *pubsub_node_for(const struct view *view, struct span channel)
{
    return view_node_for(view, channel);
}

size_t pubsub_subscription_count(const struct client *client, enum topic_kind kind);
