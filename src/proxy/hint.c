#include "proxy/hint.h"

#include "routing/records.h"

/* Past this, a node's hints are dropped, and the nodes that they named are flushed when they return. */
#define MOST_HINTS "2000000"

/* KEYS: the key. ARGV: its database, that of the records, whether it is written, how many of the names that
 * follow must have a hint for the key to count, and the names. */
/* clang-format off */
static const char guard_script[] =
    "local H,k,db,known='" HINTS_KEY "',KEYS[1],ARGV[1],true "
    "local function hint(i) return " LUA_HINT("ARGV[i]", "db", "k") " end "
    "redis.call('SELECT',ARGV[2]) "
    "if ARGV[3]=='1' then " LUA_EVEN_WHEN_FULL "if redis.call('ZCARD',H)>" MOST_HINTS
    " then redis.call('UNLINK',H) end end "
    "for i=5,4+ARGV[4] do known=known and redis.call('ZSCORE',H,hint(i)) end "
    "if ARGV[3]=='1' then for i=5,#ARGV do redis.call('ZADD',H,0,hint(i),0,'@'..ARGV[i]) end end "
    "redis.call('SELECT',db) "
    "if not known then redis.call('UNLINK',k) end "
    "if #ARGV>4+ARGV[4] then redis.call('HDEL','" CLAIMS_KEY "',k) end "
    "return 1";
/* clang-format on */

/* ARGV: the database of the records, and the names. */
static const char flush_script[] =
    "redis.call('SELECT',ARGV[1]) " LUA_EVEN_WHEN_FULL "for i=2,#ARGV do redis.call('ZADD','" HINTS_KEY
    "',0,'@'..ARGV[i],0,'p'..ARGV[i]..'\\0lost') end "
    "return redis.status_reply('OK')";

void hint_write_guard(const struct view *view, struct link *link, struct span key, uint32_t database,
                      const struct way *way, uint32_t absent_source, bool writes)
{
    struct text *command = worker_text(link->worker);
    resp_put_header(command, '*', 8 + way->skipped_count + (absent_source != NO_NODE));
    resp_put_bulk(command, SPAN("EVAL"));
    resp_put_bulk(command, (struct span){guard_script, sizeof guard_script - 1});
    resp_put_bulk(command, SPAN("1"));
    resp_put_bulk(command, key);
    resp_put_bulk_integer(command, config_stored_database(view->settings, database));
    resp_put_bulk_integer(command, view->settings->database);
    resp_put_bulk_integer(command, writes);
    resp_put_bulk_integer(command, way->skipped_count);
    for (uint32_t i = 0; i < way->skipped_count; i++)
        resp_put_bulk(command, span_of(node_name(view->nodes[way->skipped[i]])));
    if (absent_source != NO_NODE)
        resp_put_bulk(command, span_of(node_name(view->nodes[absent_source])));
    link_write(link, bytes_of(text_span(command)));
    view->pool->stats.hints += writes;
}

bool hint_write_flush_mark(const struct view *view, struct link *link)
{
    struct text names = {0};
    int64_t count = 0;
    for (uint32_t i = 0; i < view->node_count; i++) {
        if (view->route->nodes[i].state == NODE_EJECTED) {
            resp_put_bulk(&names, span_of(node_name(view->nodes[i])));
            count++;
        }
    }
    if (count == 0)
        return false;
    struct text *command = worker_text(link->worker);
    resp_put_header(command, '*', 4 + count);
    resp_put_bulk(command, SPAN("EVAL"));
    resp_put_bulk(command, (struct span){flush_script, sizeof flush_script - 1});
    resp_put_bulk(command, SPAN("0"));
    resp_put_bulk_integer(command, view->settings->database);
    text_append(command, text_span(&names));
    link_write(link, bytes_of(text_span(command)));
    text_free(&names);
    return true;
}
