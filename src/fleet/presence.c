#include "fleet/presence.h"

#include "fleet/pool.h"
#include "fleet/reply.h"
#include "fleet/ring_record.h"
#include "routing/records.h"

#include <inttypes.h>
#include <stdio.h>

#define PROXY_CHANNEL RESERVED_PREFIX "proxy:1:"
#define NEWS_CHANNEL RESERVED_PREFIX "news:1:"

/* Channels know no databases, and a hash needs no escaping in a pattern. */
static unsigned long long pool_tag(const struct fleet_pool *pool)
{
    return ring_text_id(span_of(pool->settings->name)) + 2 * (uint64_t)pool->settings->database;
}

static void end_wait(struct presence *presence)
{
    struct round *round = presence->waiting;
    presence->waiting = NULL;
    if (round)
        round_end_wait(round);
}

void presence_close(struct fleet_node *node)
{
    struct presence *presence = &node->seat.presence;
    remote_close(presence->remote);
    end_wait(presence);
    text_free(&presence->channel);
    *presence = (struct presence){0};
}

static void on_failed(void *context)
{
    struct fleet_node *node = context;
    bool was_seen = node->seat.presence.confirmed;
    presence_close(node);
    if (was_seen)
        reshard_doubt(node->pool);
}

static void on_news(void *context, struct span channel, struct span message)
{
    (void)channel;
    (void)message;
    reshard_hurry(((struct fleet_node *)context)->pool);
}

void presence_tell(struct round *round, struct fleet_node *node)
{
    round_ask(round, node, NULL, "PUBLISH " NEWS_CHANNEL "%016llx 1", pool_tag(node->pool));
}

static void on_subscribed(void *context, const redisReply *reply)
{
    struct presence *presence = &((struct fleet_node *)context)->seat.presence;
    presence->confirmed = reply_count(reply) > 0;
    presence->refused = reply && !presence->confirmed && !reply_says_not_ready(reply);
    end_wait(presence);
    if (reply_says_not_ready(reply))
        presence_close(context);
}

static void open_remote(struct fleet_node *node)
{
    struct presence *presence = &node->seat.presence;
    presence->incarnation = node->primary->incarnation;
    presence->remote =
        server_dial(node->primary, (struct remote_options){.timeout = node->pool->settings->health.timeout,
                                                           .on_failed = on_failed,
                                                           .on_message = on_news,
                                                           .context = node});
}

bool presence_announce(struct fleet_node *node, const struct peer *self, struct round *round)
{
    struct presence *presence = &node->seat.presence;
    if (presence->remote && presence->incarnation != node->primary->incarnation)
        presence_close(node);
    if (!presence->remote)
        open_remote(node);

    struct text channel = {0};
    text_printf(&channel, PROXY_CHANNEL "%016llx:%" PRIx64 ":%" PRIx64 ":%" PRIx64 ":%" PRIx64 ":%s:%s",
                pool_tag(node->pool), self->id, self->file, self->file_text, self->acknowledged,
                self->process, self->version);
    if (span_equals(text_span(&channel), text_span(&presence->channel)) &&
        !(presence->refused && reshard_is_busy(node->pool))) {
        text_free(&channel);
        return false;
    }
    bool changed = !presence->refused;
    presence->waiting = round_begin_wait(round);
    remote_command(presence->remote, NULL, NULL, "SUBSCRIBE " NEWS_CHANNEL "%016llx", pool_tag(node->pool));
    remote_subscribe(presence->remote, on_subscribed, node, text_span(&channel));
    if (presence->confirmed)
        remote_command(presence->remote, NULL, NULL, "UNSUBSCRIBE %s", text_string(&presence->channel));
    text_free(&presence->channel);
    presence->channel = channel;
    return changed;
}

void presence_ask(struct round *round, struct fleet_node *node, round_callback *on_reply)
{
    round_ask(round, node, on_reply, "PUBSUB CHANNELS " PROXY_CHANNEL "%016llx:*", pool_tag(node->pool));
}

static bool read_peer(struct span channel, struct peer *peer)
{
    if (!span_starts_with(channel, SPAN(PROXY_CHANNEL)))
        return false;
    channel = span_after(channel, strlen(PROXY_CHANNEL));
    span_take_field(&channel, ':');
    uint64_t *numbers[] = {&peer->id, &peer->file, &peer->file_text, &peer->acknowledged};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (!span_to_hex(span_take_field(&channel, ':'), numbers[i]))
            return false;
    }
    struct span process = span_take_field(&channel, ':');
    (void)snprintf(peer->process, sizeof peer->process, "%.*s", (int)LESSER(process.length, 79),
                   process.data);
    (void)snprintf(peer->version, sizeof peer->version, "%.*s", (int)LESSER(channel.length, 79),
                   channel.data);
    return true;
}

void peers_add(struct peers *peers, const redisReply *channels, uint64_t current)
{
    for (size_t i = 0; i < reply_count(channels); i++) {
        struct peer peer;
        if (!read_peer(reply_text(reply_element(channels, i)), &peer))
            continue;
        size_t at = 0;
        for (size_t end = peers->count; at < end;) {
            size_t middle = at + (end - at) / 2;
            if (peers->items[middle].id < peer.id)
                at = middle + 1;
            else
                end = middle;
        }
        if (at == peers->count || peers->items[at].id != peer.id) {
            peers->items = reallocate(peers->items, peers->count + 1, sizeof peer);
            memmove(peers->items + at + 1, peers->items + at, (peers->count++ - at) * sizeof peer);
            peers->items[at] = peer;
        } else if (peers->items[at].acknowledged != current) {
            peers->items[at] = peer;
        }
    }
}
