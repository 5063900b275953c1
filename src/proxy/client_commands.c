#include "proxy/client_commands.h"

#include "proxy/feature.h"
#include "proxy/pubsub.h"
#include "proxy/transaction.h"

#include <inttypes.h>

#define LONGEST_LABEL (64 * KIB)

static bool set_label(char **label, struct span value)
{
    for (size_t i = 0; i < value.length; i++) {
        if ((unsigned char)value.data[i] < '!' || (unsigned char)value.data[i] > '~')
            return false;
    }
    struct text copy = {0};
    if (value.length)
        text_append(&copy, (struct span){value.data, LESSER(value.length, LONGEST_LABEL)});
    free(*label);
    *label = copy.data;
    return true;
}

bool client_set_name(struct request *request, struct span name)
{
    if (set_label(&request->client->name, name))
        return true;
    request_fail(request, CAUSE_BAD_COMMAND,
                 "ERR Client names cannot contain spaces, newlines or special characters.");
    return false;
}

static const char *or_empty(const char *string)
{
    return string ? string : "";
}

void client_describe(const struct client *client, struct text *out)
{
    uint64_t now = client->worker->now;
    const char *flags = client->subscriber             ? "P"
                        : (client->gates & GATE_MULTI) ? "x"
                        : client->abandon_wait         ? "b"
                                                       : "N";
    text_printf(out, "id=%" PRIu64 " addr=%s", client->id, conn_peer(&client->conn).string);
    text_printf(out, " laddr=%s fd=%d name=%s age=%" PRIu64 " idle=%" PRIu64 " flags=%s db=%u",
                conn_local(&client->conn).string, client->conn.fd, or_empty(client->name),
                (now - client->created_at) / MILLISECONDS(1000),
                (now - client->active_at) / MILLISECONDS(1000), flags, client->kind.database);
    text_printf(out, " sub=%zu psub=%zu ssub=%zu multi=%" PRId64,
                pubsub_subscription_count(client, TOPIC_CHANNEL),
                pubsub_subscription_count(client, TOPIC_PATTERN),
                pubsub_subscription_count(client, TOPIC_SHARD_CHANNEL), transaction_length(client));
    text_printf(
        out,
        " qbuf=%zu qbuf-free=0 argv-mem=%zu multi-mem=%zu obl=0 oll=0 omem=%zu tot-mem=%zu events=r cmd=%s "
        "user=%s redir=-1 resp=%d lib-name=%s lib-ver=%s\n",
        client->input.unread.span.length, client->bytes_in_flight, transaction_size(client),
        client->output.length, sizeof *client + client_buffered(client),
        client->last_command ? client->last_command->name : "NULL", client_user_name(client),
        client->kind.protocol == RESP3 ? 3 : 2, or_empty(client->library_name),
        or_empty(client->library_version));
}

static void handle_id(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    request_reply_integer(request, (int64_t)request->client->id);
}

static void handle_setname(struct request *request, const struct invocation *invocation)
{
    if (client_set_name(request, invocation->argv[2]))
        request_reply(request, SPAN("+OK\r\n"));
}

static void handle_getname(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    if (request->client->name)
        request_reply_bulk(request, span_of(request->client->name));
    else
        request_reply_null(request);
}

static void handle_setinfo(struct request *request, const struct invocation *invocation)
{
    struct span field = invocation->argv[2];
    char **label = span_is_option(field, "lib-name")  ? &request->client->library_name
                   : span_is_option(field, "lib-ver") ? &request->client->library_version
                                                      : NULL;
    int shown = (int)LESSER(field.length, 128);
    if (!label)
        request_fail(request, CAUSE_BAD_COMMAND, "ERR Unrecognized option '%.*s'", shown, field.data);
    else if (!set_label(label, invocation->argv[3]))
        request_fail(request, CAUSE_BAD_COMMAND,
                     "ERR %.*s cannot contain spaces, newlines or special characters.", shown, field.data);
    else
        request_reply(request, SPAN("+OK\r\n"));
}

static void handle_info(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    struct text line = {0};
    client_describe(request->client, &line);
    request_reply_verbatim(request, text_span(&line));
    text_free(&line);
}

static void handle_reply(struct request *request, const struct invocation *invocation)
{
    struct client *client = request->client;
    struct span mode = invocation->argv[2];
    if (span_is_option(mode, "on")) {
        client->replies = REPLIES_ON;
    } else if (span_is_option(mode, "off")) {
        client->replies = REPLIES_OFF;
    } else if (span_is_option(mode, "skip")) {
        client->replies = client->replies == REPLIES_OFF ? REPLIES_OFF : REPLIES_SKIP_ONE;
    } else {
        request_fail(request, CAUSE_BAD_COMMAND, "ERR syntax error");
        return;
    }
    request->muted = client->replies != REPLIES_ON;
    request_reply(request, SPAN("+OK\r\n"));
}

/* For switches that need a node connection of the client's own. Off is how they all stand already. */
static void handle_unsupported_switch(struct request *request, const struct invocation *invocation)
{
    if (span_is_option(invocation->argv[2], "off"))
        request_reply(request, SPAN("+OK\r\n"));
    else
        request_fail(request, CAUSE_REFUSED,
                     "ERR '%s' cannot be turned on through Ringway, whose clients share node connections",
                     request->command->name);
}

static void handle_getredir(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    request_reply_integer(request, -1);
}

/* A client may announce any capability; a server need not use it. */
static void handle_capa(struct request *request, const struct invocation *invocation)
{
    (void)invocation;
    request_reply(request, SPAN("+OK\r\n"));
}

const struct feature client_feature = {
    .bindings =
        (const struct binding[]){
            {"client|capa", handle_capa},
            {"client|getname", handle_getname},
            {"client|getredir", handle_getredir},
            {"client|id", handle_id},
            {"client|info", handle_info},
            {"client|no-evict", handle_unsupported_switch},
            {"client|no-touch", handle_unsupported_switch},
            {"client|reply", handle_reply},
            {"client|setinfo", handle_setinfo},
            {"client|setname", handle_setname},
            {"client|tracking", handle_unsupported_switch},
            {0},
        },
};
