#include "fleet/tokens.h"

#include "fleet/hints.h"
#include "fleet/pool.h"

/* A stand-in that was cut off together with the node gets this many health intervals to come back as well. */
#define PATIENCE_INTERVALS 6

void tokens_note(struct notes *seen, const struct fleet_node *node, const redisReply *reply)
{
    struct span token = reply_text(reply_element(reply, 0));
    struct text note = {0};
    text_printf(&note, "%s%c%s", node->name, '\0', token.length ? token.data + 1 : "");
    notes_add(seen, text_span(&note));
    notes_add(seen, span_of(node->name));
    text_free(&note);
}

/* Its probes may have backed off for longer than the patience lasts, so it is probed now. */
static enum hints_verdict look_for(struct fleet_node *stand_in)
{
    if (!stand_in->primary)
        return HINTS_OUT_OF_REACH;
    server_hurry(stand_in->primary);
    return stand_in->primary->answered ? HINTS_ON_THEIR_WAY : HINTS_OUT_OF_REACH;
}

/* A longer wait costs nothing only while stand-ins serve the node's keys. */
uint64_t tokens_patience(const struct fleet_node *node, enum hints_verdict verdict)
{
    const struct config_pool *settings = node->pool->settings;
    if (verdict == HINTS_INTACT || verdict == HINTS_LOST || node->absence.suspect)
        return 0;
    return (uint64_t)PATIENCE_INTERVALS * settings->health.interval +
           (verdict == HINTS_ON_THEIR_WAY && node->absence.ejected ? settings->health.max_backoff : 0);
}

enum hints_verdict tokens_judge(struct tokens *tokens, const struct fleet_node *node,
                                const struct notes *notes)
{
    enum hints_verdict verdict = HINTS_INTACT;
    for (struct map_entry *entry = NULL; (entry = map_next(&notes->map, entry));) {
        struct span note = entry->key;
        int kind = hints_take_note_kind(&note);
        if (kind == NOTE_CONNECTIONS)
            continue;
        struct span pair = kind == NOTE_STAND_IN ? note : SPAN("");
        struct span rest = pair;
        struct span name = span_take_field(&rest, '\0');
        if (map_find(&tokens->before.map, pair) && map_find(&tokens->after.map, pair))
            continue;
        bool reached = map_find(&tokens->before.map, name) && map_find(&tokens->after.map, name);
        if (reached)
            notes_add(&tokens->forgetful, name);
        struct fleet_node *awaited = reached ? NULL : fleet_pool_node_named(node->pool, name);
        enum hints_verdict own = awaited ? look_for(awaited) : HINTS_LOST;
        verdict = GREATER(verdict, own);
    }
    return verdict;
}
