#include "fleet/scan.h"

#include "fleet/hints.h"
#include "fleet/pool.h"
#include "fleet/reply.h"
#include "routing/records.h"

/* Returns nothing past the last database. Database 0 is only scanned from a connection that is in it, so a
 * node that forbids SELECT is not taken for empty. */
#define LUA_FIND_KEYS                                                                                        \
    "if ARGV[1]~='0' and redis.pcall('SELECT',ARGV[1]).err then return end "                                 \
    "local found=redis.call('SCAN',ARGV[2],'COUNT',1000) "

/* ARGV: a database and a cursor. */
static const char scan_script[] = LUA_FIND_KEYS "return found";

/* The same, but deletes what it finds and returns only the cursor. */
static const char wipe_script[] =
    LUA_FIND_KEYS "for _,key in ipairs(found[2]) do redis.call('UNLINK',key) end return {found[1]}";

void scan_begin(struct scan *scan, const struct fleet_pool *pool)
{
    scan->database = pool->settings->database;
    text_clear(&scan->cursor);
    text_append(&scan->cursor, SPAN("0"));
}

void scan_end(struct scan *scan)
{
    text_free(&scan->cursor);
}

void scan_ask(const struct scan *scan, struct round *round, struct fleet_node *node, round_callback *on_reply)
{
    round_ask(round, node, on_reply, "EVAL %s 0 %u %s", scan_script, scan->database,
              text_string(&scan->cursor));
}

void scan_wipe(const struct scan *scan, struct round *round, struct fleet_node *node,
               round_callback *on_reply)
{
    round_ask(round, node, on_reply, "EVAL %s 0 %u %s", wipe_script, scan->database,
              text_string(&scan->cursor));
}

void scan_erase_found(const struct scan *scan, struct round *round, struct fleet_node *node,
                      round_callback *on_reply, const redisReply *found, scan_filter *picks,
                      const void *context)
{
    const redisReply *keys = reply_element(found, 1);
    struct notes batch = {0};
    struct text hint = {0};
    for (size_t i = 0; i < reply_count(keys); i++) {
        struct span key = reply_text(reply_element(keys, i));
        if (key_is_reserved(key) || !picks(context, node, key))
            continue;
        hints_name_key(&hint, scan->database, key);
        notes_add(&batch, text_span(&hint));
    }
    hints_erase(round, node, on_reply, &batch, false);
    text_free(&hint);
    notes_clear(&batch);
}

void scan_advance(struct scan *scan, const struct fleet_pool *pool, const redisReply *reply)
{
    struct span cursor = reply_text(reply_element(reply, 0));
    bool ends_database = span_equals(cursor, SPAN("0"));
    text_clear(&scan->cursor);
    if (ends_database && pool->settings->database)
        return;
    text_append(&scan->cursor, cursor);
    scan->database += ends_database;
}
