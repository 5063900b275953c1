/* The two halves of a SCAN step: the command for a node, and the client's reply from the node's. */
#pragma once

#include "proxy/client.h"

/* What a cursor means under one view. */
struct scan_space {
    uint64_t stamp;
    uint32_t rank_count;
};

struct scan_space scan_space_of(const struct view *view);

/* Appends the node's command for the client's, and gives that node's rank. False if the cursor is no number.
 */
bool scan_put_command(struct text *out, struct scan_space space, struct span frame, uint32_t *rank);

/* `reply` is the node's, and no error. Appends an error if its cursor is too large to pass on. */
void scan_put_reply(struct text *out, const struct client *client, struct scan_space space, uint32_t rank,
                    struct span reply);
