/* A set of byte strings that owns them, and ends each with a NUL. Zero is empty. One thread at a time. */
#pragma once

#include "base/map.h"

#include <hiredis/hiredis.h>

struct notes {
    struct map map;
};

/* False if the note was there already. */
bool notes_add(struct notes *notes, struct span note);
void notes_add_reply(struct notes *notes, const redisReply *strings);
void notes_clear(struct notes *notes);
