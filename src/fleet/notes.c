#include "fleet/notes.h"

#include "base/core.h"
#include "fleet/reply.h"

bool notes_add(struct notes *notes, struct span note)
{
    if (map_find(&notes->map, note))
        return false;
    struct map_entry *entry = allocate_zeroed(1, sizeof *entry + note.length + 1);
    memcpy(entry + 1, note.data, note.length);
    map_insert(&notes->map, entry, (struct span){(const char *)(entry + 1), note.length});
    return true;
}

void notes_add_reply(struct notes *notes, const redisReply *strings)
{
    for (size_t i = 0; i < reply_count(strings); i++)
        notes_add(notes, reply_text(reply_element(strings, i)));
}

void notes_clear(struct notes *notes)
{
    struct map_entry *entry = map_next(&notes->map, NULL);
    while (entry) {
        struct map_entry *next = map_next(&notes->map, entry);
        free(entry);
        entry = next;
    }
    map_clear(&notes->map);
}
