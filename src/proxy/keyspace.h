/* Commands on every key of the pool. */
#pragma once

#include "proxy/gather.h"

/* For RANDOMKEY, when the key that a node chose is one that the client may not see. */
#define KEYSPACE_SAMPLE SPAN("*4\r\n$4\r\nSCAN\r\n$1\r\n0\r\n$5\r\nCOUNT\r\n$3\r\n500\r\n")

/* The frame of the first key in a reply to KEYSPACE_SAMPLE that the client may see, or no bytes. */
struct span keyspace_pick_sampled(const struct client *client, struct span reply);

/* Appends an array of keys, without those that the client may not see. */
void keyspace_put_visible(struct text *out, const struct client *client, struct span array);

/* Appends the command that counts the proxies' records. */
void keyspace_put_record_count(struct text *out);

/* Appends what a node is sent for a client's FLUSHDB or FLUSHALL. */
void keyspace_put_flush(struct text *out, const struct view *view, struct span frame);

/* What each node answers, in order. */
enum keyspace_part {
    KEYSPACE_COPIES, /* 1 if it holds spilled copies. Asking first also removes them if they have expired */
    KEYSPACE_REPLY,
    KEYSPACE_RECORDS, /* how many of its keys are ours */
    KEYSPACE_PARTS
};

/* Sends a command to every member, between the questions that tell our own keys from the clients'. */
struct gather *keyspace_gather_with_records(struct request *request, struct link_kind kind,
                                            struct span command, size_t extra_size,
                                            void (*on_done)(struct gather *gather));
