/* What makes a stand-in safe to use. A key there counts only while a hint names each node that it stands in
 * for; a write adds those hints first. The control thread settles them before such a node serves again. */
#pragma once

#include "proxy/pool.h"
#include "routing/way.h"

/* Writes the one command that must run on way->node before the key is used there. It records the write also
 * against `absent_source`, unless that is NO_NODE. */
void hint_write_guard(const struct view *view, struct link *link, struct span key, uint32_t database,
                      const struct way *way, uint32_t absent_source, bool writes);

/* Writes a command that marks every ejected node as holding data that has been flushed. False if there is
 * none. */
bool hint_write_flush_mark(const struct view *view, struct link *link);
