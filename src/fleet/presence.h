/* Shows which proxies are alive and what they have. Each one subscribes, on every node, to a channel whose
 * name says it all, so the entry goes when its process does. Control thread only. */
#pragma once

#include "base/text.h"
#include "fleet/remote.h"

struct fleet_node;
struct fleet_pool;
struct round;

/* One live proxy. Its strings come from the nodes, so escape them for display. */
struct peer {
    uint64_t id;
    uint64_t file;         /* the fingerprint of its file's placement */
    uint64_t file_text;    /* ring_text_id of that layout, which also covers addresses */
    uint64_t acknowledged; /* ring_text_id of the head that it routes by; 0 before any */
    char process[80];      /* host and process ID */
    char version[80];      /* its file's label */
};

struct peers {
    struct peer *items; /* by ID */
    size_t count;
};

/* One node's part. Zero to start. */
struct presence {
    struct remote *remote;
    uint32_t incarnation;
    struct text channel; /* the last one asked for */
    bool confirmed;
    bool refused;
    struct round *waiting;
};

/* Brings the node's subscription up to date, and has the round wait for that. True if it was not. */
bool presence_announce(struct fleet_node *node, const struct peer *self, struct round *round);
void presence_close(struct fleet_node *node);

/* Wakes the pool's other proxies. */
void presence_tell(struct round *round, struct fleet_node *node);

/* Asks for the channels; pass the reply to peers_add. */
void presence_ask(struct round *round, struct fleet_node *node,
                  void (*on_reply)(void *owner, struct fleet_node *node, const redisReply *reply));

/* A proxy shows twice while it changes channel. The entry that acknowledges `current` is kept. */
void peers_add(struct peers *peers, const redisReply *channels, uint64_t current);
