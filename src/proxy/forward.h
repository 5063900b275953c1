/* Sends a command unchanged to one node, and its reply unchanged to the client. */
#pragma once

#include "proxy/client.h"
#include "proxy/gate.h"

/* The shared link for a request's data: to a replica if it only reads and the node has one to read from.
 * A client that watches keys must not read older values than its watch began with, and a replica lags behind
 * a key that has just been moved or guarded. */
static inline struct link *request_link(const struct request *request, struct node *node)
{
    struct link_kind kind = request->kind;
    if (UNLIKELY(node->route->reader_incarnation) && (request->command->flags & COMMAND_READS) &&
        !request->client->transaction && !(request->view->detours & GATE_DETOUR))
        kind.role = LINK_TO_READER;
    return node_link(node, kind);
}

/* Finishes the request with whatever comes back. */
void forward_on(struct request *request, struct link *link);

/* What forward_on does with the reply. `call` is the request's own. */
void forward_relay(struct call *call, const struct reply *reply);

/* True if the keys share a node by rule. Otherwise it has rejected the request with CROSSSLOT. */
bool require_keys_together(struct request *request, const struct invocation *invocation);

/* The handler for a command whose keys must share a node. With no key it goes to any node. */
void forward_by_keys(struct request *request, const struct invocation *invocation);

/* Handlers for a command with no key. From all nodes, the reply is the first error, or else the first node's.
 */
void forward_to_any(struct request *request, const struct invocation *invocation);
void forward_to_all(struct request *request, const struct invocation *invocation);
