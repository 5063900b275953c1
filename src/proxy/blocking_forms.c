#include "proxy/blocking_forms.h"

#include <math.h>

#define LONGEST_TIMEOUT ((double)(INT64_MAX / 2))

/* The node has the last word on a timeout: it sees the same argument in every try. */
static void read_seconds(struct blocking_form *form, struct span argument)
{
    struct text copy = {0};
    text_append(&copy, argument);
    char *end = NULL;
    long double milliseconds = strtold(copy.data, &end) * 1000;
    form->is_valid = argument.length && end == copy.data + copy.length && milliseconds > -1;
    if (form->is_valid && milliseconds < LONGEST_TIMEOUT)
        form->timeout = (uint64_t)ceill(milliseconds);
    text_free(&copy);
}

static struct blocking_form stream_form(const struct invocation *invocation)
{
    struct blocking_form form = {
        .type = AWAIT_STREAM, .awaited_keys = invocation->key_count, .group = SPAN("")};
    for (size_t i = 1; i + 2 < invocation->keys[0]; i++) {
        const struct span *option = &invocation->argv[i];
        int64_t timeout = 0;
        if (span_is_option(*option, "group")) {
            form.type = AWAIT_STREAM_GROUP;
            form.group = option[1];
            i += 2;
        } else if (span_is_option(*option, "block")) {
            form.blocks = true;
            form.is_valid = span_to_integer(option[1], &timeout) && timeout >= 0;
            form.timeout = (uint64_t)timeout;
            i++;
        }
    }
    return form;
}

static bool counts_its_keys(const struct invocation *invocation)
{
    return invocation->keys[0] > 1;
}

/* BLMOVEM source destination from to timeout [COUNT|EXACTLY count order]. Waiters for an exact count stand in
 * a line of their own, or they would hold up those who can do with less. */
static struct blocking_form bulk_move_form(const struct invocation *invocation)
{
    bool is_exact = invocation->argc > 7 && span_is_option(invocation->argv[6], "exactly");
    struct blocking_form form = {.type = AWAIT_LIST,
                                 .blocks = true,
                                 .awaited_keys = 1,
                                 .group = is_exact ? invocation->argv[7] : SPAN("")};
    read_seconds(&form, invocation->argv[5]);
    return form;
}

struct blocking_form blocking_form_of(const struct command *command, const struct invocation *invocation)
{
    static const char *const moves[] = {"blmove", "brpoplpush", NULL};
    if (command->name[0] == 'x')
        return stream_form(invocation);
    if (strcmp(command->name, "blmovem") == 0)
        return bulk_move_form(invocation);
    struct blocking_form form = {.type = command->name[1] == 'z' ? AWAIT_SORTED_SET : AWAIT_LIST,
                                 .blocks = true,
                                 .pops = !command_is_one_of(command, moves),
                                 .group = SPAN("")};
    form.awaited_keys = form.pops ? invocation->key_count : 1;
    read_seconds(&form, invocation->argv[counts_its_keys(invocation) ? 1 : invocation->argc - 1]);
    return form;
}

static void put_arguments(struct text *out, const struct invocation *invocation, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        text_append(out, resp_argument_frame(invocation->argv, i));
}

void blocking_put_pop(struct text *out, const struct invocation *invocation, size_t first, size_t count)
{
    size_t keys_at = invocation->keys[0];
    resp_put_header(out, '*', (int64_t)(invocation->argc - invocation->key_count + count));
    put_arguments(out, invocation, 0, keys_at - counts_its_keys(invocation));
    if (counts_its_keys(invocation))
        resp_put_bulk_integer(out, (int64_t)count);
    put_arguments(out, invocation, keys_at + first, keys_at + first + count);
    put_arguments(out, invocation, keys_at + invocation->key_count, invocation->argc);
}

static bool reads_from_end(const struct invocation *invocation, size_t key)
{
    return span_is_option(invocation->argv[invocation->keys[key] + invocation->key_count], "$");
}

bool blocking_put_next_id_query(struct text *out, const struct invocation *invocation, size_t *next)
{
    while (*next < invocation->key_count && !reads_from_end(invocation, *next))
        ++*next;
    if (*next == invocation->key_count)
        return false;
    const struct span query[] = {SPAN("XREVRANGE"), invocation_key(invocation, (*next)++),
                                 SPAN("+"),         SPAN("-"),
                                 SPAN("COUNT"),     SPAN("1")};
    resp_put_command(out, COUNT_OF(query), query);
    return true;
}

void blocking_put_anchored(struct text *out, const struct invocation *invocation, struct span replies)
{
    size_t ids_at = invocation->argc - invocation->key_count;
    resp_put_header(out, '*', (int64_t)invocation->argc);
    put_arguments(out, invocation, 0, ids_at);
    for (size_t i = 0; i < invocation->key_count; i++) {
        struct span id = invocation->argv[ids_at + i];
        if (reads_from_end(invocation, i)) {
            struct span entries = value_skip(&replies);
            bool has_entry = value_next(&entries).number > 0;
            value_next(&entries);
            id = has_entry ? value_next(&entries).string : SPAN("0-0");
        }
        resp_put_bulk(out, id);
    }
}

/* A reply's strings in order, whatever arrays they stand in. */
static size_t list_scalars(struct span reply, struct span *scalars)
{
    size_t count = 0;
    while (reply.length) {
        struct value value = value_next(&reply);
        if (value.type != '*' && scalars)
            scalars[count] = value.string;
        count += value.type != '*';
    }
    return count;
}

struct span blocking_put_undo(struct text *out, const struct command *command,
                              const struct invocation *invocation, struct span reply)
{
    size_t count = list_scalars(reply, NULL);
    struct span *scalars = allocate_zeroed(count + 1, sizeof *scalars);
    list_scalars(reply, scalars);
    bool from_left =
        counts_its_keys(invocation)
            ? span_is_option(invocation->argv[invocation->keys[0] + invocation->key_count], "left")
            : command->name[1] == 'l';
    resp_put_header(out, '*', (int64_t)count + 1);
    resp_put_bulk(out, command->name[1] == 'z' ? SPAN("ZADD") : from_left ? SPAN("LPUSH") : SPAN("RPUSH"));
    struct span key = scalars[0];
    resp_put_bulk(out, key);
    /* Backwards, which restores a list's order and puts each score before its member. */
    while (count > 1)
        resp_put_bulk(out, scalars[--count]);
    free(scalars);
    return key;
}
