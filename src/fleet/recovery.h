/* Removes from a cache node every value that was overwritten or deleted while it was out. Control thread
 * only.
 *
 * A pass: read the notes on the outage, end the connections that were open then, and for each hint delete the
 * key on the node and on the stand-in. If a stand-in's token has changed or it cannot be reached, its hints
 * are lost, and the node is flushed. An ejected node gets one pass while stand-ins still serve, and a short
 * last one while held. */
#pragma once

struct fleet_node;

/* Does nothing if one is running. When done it sets absence.recovered, unless the node was serving all along.
 */
void recovery_start(struct fleet_node *node);
void recovery_stop(struct fleet_node *node);
