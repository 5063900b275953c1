/* Scans one database of one node, a step at a time, and relocates the keys that are leaving that node. */
#pragma once

#include "proxy/relocation.h"

/* Embed one, set the first four fields, and keep it while a step runs. */
struct walk {
    void (*on_step)(
        struct walk *walk); /* after a failure, relocation.error is set and the step can be repeated */
    uint32_t database;
    struct span pattern; /* borrowed */
    char cursor[24];     /* "0" at the start, and again at the end */

    size_t scanned; /* by the last step, as is relocation.moved */
    struct relocation relocation;
    uint32_t node;
    char next_cursor[24];
    uint64_t link_serial; /* of the link that the cursor came over */
    struct call call;
};

/* `view` must be moving. */
void walk_step(struct walk *walk, struct view *view, uint32_t node, size_t count);

static inline bool walk_is_over(const struct walk *walk)
{
    return !walk->relocation.error.length && strcmp(walk->cursor, "0") == 0;
}

void walk_free(struct walk *walk);
