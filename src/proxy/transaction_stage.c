/* The one place from which a transaction's commands go to the nodes. A stage has one part, a MULTI block, for
 * each node, and takes up to four rounds:
 *
 *   probe     an empty block, if a node has not yet shown that it takes MULTI
 *   rehearse  with several parts: each is queued and discarded, so that one node's refusal stops them all
 *   guard     the watched node's part, on the link that watches
 *   commit    every other part, at once */
#include "proxy/scripts.h"
#include "proxy/transaction_parts.h"

enum round {
    ROUND_PLAN,
    ROUND_PROBE,
    ROUND_REHEARSE,
    ROUND_GUARD,
    ROUND_COMMIT,
    ROUND_DONE
};

struct part {
    struct multi multi;
    struct stage *stage;
    struct node *node;
    struct link *link; /* for this round */
    bool is_open;      /* its block is being written */
    size_t command_count;
    size_t piece_keys;  /* scratch for one split step; else 0 */
    struct span piece;  /* likewise: what is left of the reply to its piece */
    struct span values; /* of its EXEC reply, not yet merged */
};

struct stage {
    struct transaction *transaction;
    struct steps steps;
    enum round round;
    bool is_guarded; /* by a watch on the first part's node */
    bool selects;
    struct scan_space scan_space; /* of the view that it was sent under, if it has a fence */
    const struct step *merged;    /* the parts' values are at this step */
    size_t waiting;
    size_t part_count;
    struct part parts[];
};

struct steps stage_steps(struct step *first, const struct view *view)
{
    struct step *end = first;
    while (end && !fence_cuts(end, view))
        end = end->next;
    return (struct steps){first, end};
}

static uint32_t part_on(struct stage *stage, struct node *node)
{
    if (node->part == 0) {
        stage->parts[stage->part_count] = (struct part){.stage = stage, .node = node};
        node->part = (uint32_t)++stage->part_count;
    }
    return node->part - 1;
}

/* NULL if there is nothing to send. */
struct stage *stage_plan(struct transaction *transaction)
{
    const struct view *view = transaction->request->view;
    struct steps steps = stage_steps(transaction->unsent, view);
    bool is_guarded = transaction->watch.state == WATCH_HELD;
    size_t most = is_guarded;
    for (const struct step *step = steps.first; step != steps.end; step = step->next)
        most += step->kind == STEP_KEYED || step->kind == STEP_FENCE ? 1 : step->key_count;
    if (most == 0)
        return NULL;

    most = LESSER(most, view->node_count);
    struct stage *stage = (void *)blob_new(sizeof *stage + most * sizeof(struct part))->data;
    *stage = (struct stage){
        .transaction = transaction, .steps = steps, .is_guarded = is_guarded, .merged = steps.first};
    if (is_guarded)
        part_on(stage, transaction->watch.link->node);
    for (struct step *step = steps.first; step != steps.end; step = step->next) {
        size_t routed = step->kind == STEP_SPLIT ? step->key_count : LESSER(step->key_count, 1);
        for (size_t i = 0; i < routed; i++)
            step->part = step->keys[i].part = part_on(stage, view_node_for(view, step->keys[i].name));
        stage->selects |= step->kind == STEP_SELECT;
        if (step->kind == STEP_FENCE)
            stage->scan_space = scan_space_of(view);
    }
    if (stage->part_count == 0)
        part_on(stage, view_any_node(view));
    for (size_t i = 0; i < stage->part_count; i++)
        stage->parts[i].node->part = 0;
    return stage;
}

void stage_free(struct stage *stage)
{
    if (!stage)
        return;
    for (size_t i = 0; i < stage->part_count; i++)
        multi_release(&stage->parts[i].multi);
    blob_release_data(stage);
}

bool stage_takes_one_trip(const struct stage *stage)
{
    return stage->part_count == 1 && !stage->is_guarded && stage->parts[0].node->takes_multi;
}

static void write_whole(struct part *part, struct bytes command)
{
    if (!part->is_open)
        return;
    multi_add(&part->multi, command);
    part->command_count++;
}

static struct span key_frame(const struct step *step, size_t index)
{
    const char *start = resp_argument_frame(&step->keys[index].name, 0).data;
    const char *end = index + 1 < step->key_count ? resp_argument_frame(&step->keys[index + 1].name, 0).data
                                                  : step->frame.span.data + step->frame.span.length;
    return (struct span){start, (size_t)(end - start)};
}

static void write_pieces(struct stage *stage, const struct step *step)
{
    struct span after_header = step->frame.span;
    value_next(&after_header);
    struct span name = value_skip(&after_header);
    for (size_t i = 0; i < step->key_count; i++)
        stage->parts[step->keys[i].part].piece_keys++;

    for (size_t i = 0; i < step->key_count; i++) {
        struct part *part = &stage->parts[step->keys[i].part];
        if (part->is_open && part->piece_keys) {
            char header[RESP_HEADER_SIZE];
            size_t length =
                resp_format_header(header, '*', 1 + (int64_t)part->piece_keys * step->command->key_step);
            link_write(part->multi.link, bytes_of((struct span){header, length}));
            link_write(part->multi.link, bytes_of(name));
        }
        part->piece_keys = 0;
        if (part->is_open)
            link_write(part->multi.link, (struct bytes){key_frame(step, i), step->frame.owner});
    }
    for (size_t i = 0; i < step->key_count; i++) {
        struct part *part = &stage->parts[step->keys[i].part];
        if (part->is_open && part->piece_keys++ == 0) {
            multi_expect(&part->multi);
            part->command_count++;
        }
    }
    for (size_t i = 0; i < step->key_count; i++)
        stage->parts[step->keys[i].part].piece_keys = 0;
}

static void write_to_all(struct stage *stage, struct bytes command)
{
    for (size_t i = 0; i < stage->part_count; i++)
        write_whole(&stage->parts[i], command);
}

static void write_steps(struct stage *stage)
{
    for (const struct step *step = stage->steps.first; step != stage->steps.end; step = step->next) {
        if (step->kind == STEP_KEYED)
            write_whole(&stage->parts[step->part], step->frame);
        else if (step->kind == STEP_SPLIT)
            write_pieces(stage, step);
        else if (step->kind == STEP_SELECT)
            write_to_all(stage, step->frame);
        else if (step->kind == STEP_FENCE)
            stage->parts[0].command_count +=
                fence_write(&stage->parts[0].multi, stage->transaction->request->view, step);
    }
    if (!stage->selects)
        return;
    /* Inside the block, so that the link is back in its own database whether or not the block runs. */
    const struct client *client = stage->transaction->request->client;
    struct text *select = worker_text(client->worker);
    text_append(select, SPAN("*2\r\n$6\r\nSELECT\r\n"));
    resp_put_bulk_integer(select, client->kind.database);
    write_to_all(stage, bytes_of(text_span(select)));
}

static void on_part_done(struct multi *multi);

static bool is_in_round(const struct stage *stage, size_t index)
{
    switch (stage->round) {
    case ROUND_PROBE:
        return !stage->parts[index].node->takes_multi;
    case ROUND_REHEARSE:
        return stage->part_count > 1;
    case ROUND_GUARD:
        return stage->is_guarded && index == 0;
    default:
        return !stage->is_guarded || index > 0;
    }
}

static void supply_scripts(const struct stage *stage)
{
    for (const struct step *step = stage->steps.first; step != stage->steps.end; step = step->next) {
        if (step->kind == STEP_KEYED && step->command && step->command->kind == KIND_SPECIAL &&
            stage->parts[step->part].is_open)
            scripts_precede(stage->parts[step->part].link, step->command, step->frame.span);
    }
}

static void send_round(struct stage *stage)
{
    struct transaction *transaction = stage->transaction;
    struct link_kind kind = transaction->request->client->kind;
    for (size_t i = 0; i < stage->part_count; i++) {
        struct part *part = &stage->parts[i];
        part->is_open = is_in_round(stage, i);
        if (!part->is_open)
            continue;
        stage->waiting++;
        part->command_count = 0;
        part->link = stage->round == ROUND_GUARD ? watch_take_link(&transaction->watch, kind)
                                                 : node_link(part->node, kind);
    }
    if (stage->waiting && stage->round >= ROUND_GUARD)
        supply_scripts(stage);
    for (size_t i = 0; i < stage->part_count; i++) {
        if (stage->parts[i].is_open)
            multi_begin(&stage->parts[i].multi, stage->parts[i].link, on_part_done);
    }
    if (stage->waiting && stage->round != ROUND_PROBE)
        write_steps(stage);
    for (size_t i = 0; i < stage->part_count; i++) {
        struct part *part = &stage->parts[i];
        if (part->is_open && stage->round < ROUND_GUARD)
            multi_discard(&part->multi);
        else if (part->is_open)
            multi_exec(&part->multi);
    }
    if (stage->waiting && stage->round == ROUND_GUARD)
        node_return_link(stage->parts[0].multi.link);
}

static bool has_committed(const struct part *part)
{
    return part->values.data != NULL;
}

static const struct part *first_failed_part(const struct stage *stage)
{
    for (size_t i = 0; i < stage->part_count; i++) {
        if (stage->parts[i].multi.reply.bytes.owner && multi_failed(&stage->parts[i].multi))
            return &stage->parts[i];
    }
    return NULL;
}

/* The error of a part that may have run, where there is one, because EXECABORT says that nothing did. */
static void end_with_error(struct stage *stage, const struct part *failed)
{
    bool ran_nothing = true;
    for (size_t i = 0; stage->round >= ROUND_GUARD && i < stage->part_count; i++) {
        if (stage->parts[i].is_open && !stage->parts[i].multi.ran_nothing) {
            failed = &stage->parts[i];
            ran_nothing = false;
        }
    }
    const struct reply *reply = &failed->multi.reply;
    if (ran_nothing)
        transaction_end_aborted(stage->transaction, reply->failure, reply->bytes.span);
    else
        transaction_end(stage->transaction, reply->failure, reply->bytes.span);
}

void stage_send(struct stage *stage)
{
    struct transaction *transaction = stage->transaction;
    const struct part *failed = first_failed_part(stage);
    if (failed && !transaction->has_run) {
        end_with_error(stage, failed);
        return;
    }
    while (!failed && ++stage->round < ROUND_DONE) {
        if (stage->round == ROUND_GUARD && stage->is_guarded && transaction->watch.state != WATCH_HELD) {
            transaction_end_null(transaction);
            return;
        }
        send_round(stage);
        if (stage->waiting)
            return;
    }
    transaction->failed = failed != NULL;
    transaction_advance(transaction);
}

static void take_outcome(struct part *part)
{
    struct span values = part->multi.reply.bytes.span;
    struct value header = value_next(&values);
    if (header.type == '*' && (size_t)header.number == part->command_count) {
        part->values = values;
        part->stage->transaction->has_run = true;
    } else if (!multi_failed(&part->multi)) {
        part->multi.reply.bytes.span = SPAN("-ERR a node gave a malformed reply to EXEC\r\n");
    }
}

static void on_part_done(struct multi *multi)
{
    struct part *part = CONTAINER_OF(multi, struct part, multi);
    struct stage *stage = part->stage;
    if (stage->round == ROUND_GUARD && value_is_null(multi->reply.bytes.span)) {
        transaction_end_null(stage->transaction);
        return;
    }
    if (stage->round >= ROUND_GUARD)
        take_outcome(part);
    if (--stage->waiting == 0)
        stage_send(stage);
}

static struct span next_value(struct part *part)
{
    if (has_committed(part))
        return value_skip(&part->values);
    if (part->multi.reply.bytes.owner && multi_failed(&part->multi))
        return part->multi.reply.bytes.span;
    return SPAN(NOT_RUN_ERROR);
}

static void merge_pieces(struct stage *stage, const struct step *step, struct text *out)
{
    struct span error = {0};
    struct value header = {0};
    uint64_t sum = 0;
    for (size_t i = 0; i < step->key_count; i++) {
        struct part *part = &stage->parts[step->keys[i].part];
        if (part->piece_keys++)
            continue;
        part->piece = next_value(part);
        if (!error.length && value_is_error(part->piece))
            error = part->piece;
        header = value_next(&part->piece);
        sum += (uint64_t)header.number;
    }

    if (error.length)
        text_append(out, error);
    else if (header.type == '+')
        text_append(out, SPAN("+OK\r\n"));
    else
        resp_put_header(out, header.type, (int64_t)sum);
    for (size_t i = 0; i < step->key_count; i++) {
        struct part *part = &stage->parts[step->keys[i].part];
        part->piece_keys = 0;
        if (!error.length && header.type == '*')
            text_append(out, value_skip(&part->piece));
    }
}

void stage_put_reply(struct stage *stage, const struct step *step, struct text *out)
{
    for (; stage->merged != step; stage->merged = stage->merged->next) {
        for (size_t i = 0; stage->merged->kind == STEP_SELECT && i < stage->part_count; i++)
            next_value(&stage->parts[i]);
    }
    if (step->kind == STEP_SPLIT)
        merge_pieces(stage, step, out);
    else if (step->kind == STEP_FENCE && has_committed(&stage->parts[0]))
        fence_put_reply(out, stage->transaction->request, stage->scan_space, step, &stage->parts[0].values);
    else
        text_append(out, next_value(&stage->parts[step->part]));
}
