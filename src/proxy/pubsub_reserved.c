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

bool message_is_reserved(struct span channel, struct span payload)
{
    if (span_starts_with(channel, KEYEVENT_PREFIX))
        return key_is_reserved(payload);
    if (!span_starts_with(channel, KEYSPACE_PREFIX))
        return channel_is_reserved(channel);
    const char *colon = memchr(channel.data, ':', channel.length);
    return colon && key_is_reserved(span_after(channel, (size_t)(colon + 1 - channel.data)));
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
