/* A command for every node cuts a transaction in two, unless the pool has one node. Then it goes inside that
 * node's block, and its reply is edited here as its usual handler would. */
#include "proxy/access.h"
#include "proxy/keyspace.h"
#include "proxy/scripts.h"
#include "proxy/transaction_parts.h"

static bool is_named(const struct step *step, const char *name)
{
    return strcmp(step->command->name, name) == 0;
}

size_t fence_write(struct multi *multi, const struct view *view, const struct step *step)
{
    struct text *command = worker_text(view->pool->worker);
    uint32_t rank = 0;
    if (is_named(step, "script|flush"))
        scripts_invalidate(view->pool);
    if (is_named(step, "flushall"))
        keyspace_put_flush(command, view, step->frame.span);
    else if (!is_named(step, "scan") ||
             !scan_put_command(command, scan_space_of(view), step->frame.span, &rank))
        text_append(command, step->frame.span);
    multi_add(multi, bytes_of(text_span(command)));

    text_clear(command);
    if (is_named(step, "dbsize"))
        keyspace_put_record_count(command);
    else if (is_named(step, "randomkey"))
        text_append(command, KEYSPACE_SAMPLE);
    else
        return 1;
    multi_add(multi, bytes_of(text_span(command)));
    return 2;
}

static void put_random_key(struct text *out, const struct request *request, struct span chosen,
                           struct span sample)
{
    struct span rest = chosen;
    if (!value_is_null(chosen) && !access_shows_key(request->client, value_next(&rest).string))
        chosen = keyspace_pick_sampled(request->client, sample);
    if (chosen.length)
        text_append(out, chosen);
    else
        resp_put_null(out, request->kind.protocol);
}

void fence_put_reply(struct text *out, const struct request *request, struct scan_space space,
                     const struct step *step, struct span *values)
{
    struct span reply = value_skip(values);
    struct span second =
        is_named(step, "dbsize") || is_named(step, "randomkey") ? value_skip(values) : SPAN("");
    bool failed = value_is_error(reply);
    if (!failed && is_named(step, "dbsize"))
        resp_put_header(out, ':', value_next(&reply).number - value_next(&second).number);
    else if (!failed && is_named(step, "randomkey"))
        put_random_key(out, request, reply, second);
    else if (!failed && is_named(step, "keys"))
        keyspace_put_visible(out, request->client, reply);
    else if (!failed && is_named(step, "scan"))
        scan_put_reply(out, request->client, space, 0, reply);
    else
        text_append(out, reply);
}
