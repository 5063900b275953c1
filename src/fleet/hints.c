#include "fleet/hints.h"

#include "fleet/pool.h"
#include "routing/records.h"

/* The bounds of the members of one kind, for the node called `name`. */
#define LUA_RANGE(kind) "'[" kind "'..name..'\\0','(" kind "'..name..'\\1'"

#define LUA_LOST_NOTE "'p'..name..'\\0lost'"

/* Deletes the key that `hint` names, and leaves its database selected. Its claim goes too, or a mover could
 * still restore the value that the hint outdated. */
#define LUA_DELETE_KEY                                                                                       \
    "local db,key=hint:match('^h[^%z]*%z(%d+)%z(.*)$') "                                                     \
    "if db and not redis.pcall('SELECT',db).err then "                                                       \
    "redis.call('UNLINK',key) redis.pcall('HDEL','" CLAIMS_KEY "',key) end "

/* clang-format off */

/* ARGV: the database of the records, whether to remove the hints too, and the hints. */
static const char erase_script[] =
    "for i=3,#ARGV do local hint=ARGV[i] " LUA_DELETE_KEY "end "
    "redis.call('SELECT',ARGV[1]) "
    "if ARGV[2]=='1' then redis.call('ZREM','" HINTS_KEY "',unpack(ARGV,3)) end";

/* ARGV: the home, and the notes. */
static const char note_script[] =
    "local H='" HINTS_KEY "' " LUA_EVEN_WHEN_FULL
    "redis.call('ZADD',H,0,'@'..ARGV[1]) "
    "for i=2,#ARGV do redis.call('ZADD',H,0,ARGV[i]) end";

/* The same. */
static const char close_script[] =
    "local H,name='" HINTS_KEY "',ARGV[1] "
    "for i=2,#ARGV do redis.call('ZREM',H,ARGV[i]) end "
    "if redis.call('ZLEXCOUNT',H," LUA_RANGE("h") ")+redis.call('ZLEXCOUNT',H," LUA_RANGE("p") ")==0 then "
    "redis.call('ZREM',H,'@'..name) end";

/* ARGV: the home. */
static const char loss_script[] =
    "local H,name='" HINTS_KEY "',ARGV[1] " LUA_EVEN_WHEN_FULL
    "redis.call('ZREMRANGEBYLEX',H," LUA_RANGE("p") ") "
    "redis.call('ZADD',H,0,'@'..name,0," LUA_LOST_NOTE ")";

/* ARGV: the home, the database of the records, and the most hints to take. */
static const char discard_script[] =
    "local H,name='" HINTS_KEY "',ARGV[1] "
    "if not redis.call('ZSCORE',H," LUA_LOST_NOTE ") then return 0 end "
    "local hints=redis.call('ZRANGEBYLEX',H," LUA_RANGE("h") ",'LIMIT',0,ARGV[3]) "
    "if #hints==0 then return 0 end "
    "for _,hint in ipairs(hints) do " LUA_DELETE_KEY "end "
    "redis.call('SELECT',ARGV[2]) "
    "return redis.call('ZREMRANGEBYLEX',H,'['..hints[1],'['..hints[#hints])";

/* clang-format on */

void hints_begin_note(struct text *note, const char *home, enum note_kind kind)
{
    text_clear(note);
    text_printf(note, "p%s%c%c", home, '\0', kind);
}

int hints_take_note_kind(struct span *note)
{
    span_take_field(note, '\0');
    if (note->length == 0)
        return 0;
    *note = span_after(*note, 1);
    return (unsigned char)note->data[-1];
}

struct span hints_key(struct span hint)
{
    span_take_field(&hint, '\0');
    span_take_field(&hint, '\0');
    return hint;
}

void hints_name_key(struct text *hint, uint32_t database, struct span key)
{
    text_clear(hint);
    text_printf(hint, "h%c%u%c", '\0', database, '\0');
    text_append(hint, key);
}

bool hints_are_kept_by(const struct fleet_node *holder)
{
    return round_reaches(holder) && holder->absence.token[0] &&
           strcmp(holder->absence.run_id, holder->seen.run_id) == 0;
}

void hints_ask_token(struct round *round, struct fleet_node *holder, round_callback *on_reply)
{
    round_ask(round, holder, on_reply, "ZRANGEBYLEX " HINTS_KEY " [! (\"");
}

static void ask_range(struct round *round, struct fleet_node *holder, round_callback *on_reply,
                      const char *kind, const char *home, int most)
{
    round_ask(round, holder, on_reply, "ZRANGEBYLEX " HINTS_KEY " [%s%s%b (%s%s\1 LIMIT 0 %d", kind, home, "",
              (size_t)1, kind, home, most);
}

void hints_ask_notes(struct round *round, struct fleet_node *holder, round_callback *on_reply,
                     const char *home)
{
    ask_range(round, holder, on_reply, "p", home, HINTS_ALL);
}

void hints_ask(struct round *round, struct fleet_node *holder, round_callback *on_reply, const char *home,
               int most)
{
    ask_range(round, holder, on_reply, "h", home, most);
}

void hints_ask_after(struct round *round, struct fleet_node *holder, round_callback *on_reply,
                     struct span last)
{
    round_ask(round, holder, on_reply, "ZRANGEBYLEX " HINTS_KEY " (%b (i LIMIT 0 %d", last.data, last.length,
              HINTS_A_STEP);
}

/* ARGV is `count` spans from `first`, and then the members. */
static void run_script(struct round *round, struct fleet_node *node, round_callback *on_reply,
                       const char *script, size_t count, const struct span *first,
                       const struct notes *members)
{
    struct span *argv = allocate_zeroed(3 + count + members->map.count, sizeof *argv);
    argv[0] = SPAN("EVAL");
    argv[1] = span_of(script);
    argv[2] = SPAN("0");
    memcpy(argv + 3, first, count * sizeof *argv);
    size_t argc = 3 + count;
    for (struct map_entry *entry = NULL; (entry = map_next(&members->map, entry));)
        argv[argc++] = entry->key;
    round_send(round, node, on_reply, argc, argv);
    free(argv);
}

void hints_erase(struct round *round, struct fleet_node *node, round_callback *on_reply,
                 const struct notes *hints, bool with_hints)
{
    if (hints->map.count == 0)
        return;
    struct text database = {0};
    text_printf(&database, "%u", node->pool->settings->database);
    run_script(round, node, on_reply, erase_script, 2,
               (struct span[]){text_span(&database), with_hints ? SPAN("1") : SPAN("0")}, hints);
    text_free(&database);
}

void hints_note_outage(struct round *round, struct fleet_node *holder, const char *home,
                       const struct notes *notes)
{
    run_script(round, holder, NULL, note_script, 1, (struct span[]){span_of(home)}, notes);
}

void hints_close_outage(struct round *round, struct fleet_node *holder, round_callback *on_reply,
                        const char *home, const struct notes *notes)
{
    run_script(round, holder, on_reply, close_script, 1, (struct span[]){span_of(home)}, notes);
}

void hints_note_loss(struct round *round, struct fleet_node *holder, const char *home)
{
    round_ask(round, holder, NULL, "EVAL %s 0 %s", loss_script, home);
}

void hints_discard(struct round *round, struct fleet_node *holder, round_callback *on_reply, const char *home,
                   int most)
{
    round_ask(round, holder, on_reply, "EVAL %s 0 %s %u %d", discard_script, home,
              holder->pool->settings->database, most);
}
