/* Keeps the proxies' own channels and keys out of clients' sight. */
#include "proxy/pubsub_hub.h"
#include "routing/records.h"

#define KEYSPACE_PREFIX SPAN("__keyspace@")
#define KEYEVENT_PREFIX SPAN("__keyevent@")

bool channel_is_from_keyspace(struct span channel)
{
    return span_starts_with(channel, KEYSPACE_PREFIX) || span_starts_with(channel, KEYEVENT_PREFIX);
}

bool channel_is_reserved(struct span channel)
{
    return key_is_reserved(channel);
}

struct span message_key(struct span channel, struct span payload)
{
    if (span_starts_with(channel, KEYEVENT_PREFIX))
        return payload;
    const char *colon =
        span_starts_with(channel, KEYSPACE_PREFIX) ? memchr(channel.data, ':', channel.length) : NULL;
    return colon ? span_after(channel, (size_t)(colon + 1 - channel.data)) : (struct span){0};
}

bool pubsub_admit(struct request *request, enum topic_kind kind, struct span name)
{
    if (!channel_is_reserved(name))
        return true;
    request_reject(request, CAUSE_REFUSED,
                   "NOPERM %s that start with '" RESERVED_PREFIX "' are reserved for the proxy",
                   kind == TOPIC_PATTERN ? "patterns" : "channels");
    return false;
}
