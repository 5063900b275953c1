#include "fleet/round.h"

#include "fleet/fleet.h"
#include "fleet/reply.h"

struct round {
    struct fleet *fleet;
    void *owner; /* NULL once closed */
    round_step *next;
    size_t waiting; /* questions and waits; once closed, also the timer */
    uint32_t pause;
    bool hurried;
    bool failed;
    uv_timer_t timer;
};

struct question {
    struct round *round;
    uint32_t node_id;
    round_callback *on_reply;
};

struct round *round_new(struct fleet *fleet, void *owner)
{
    struct round *round = allocate(sizeof *round);
    *round = (struct round){.fleet = fleet, .owner = owner};
    uv_timer_init(&fleet->loop, &round->timer);
    return round;
}

static void on_due(uv_timer_t *timer)
{
    struct round *round = CONTAINER_OF(timer, struct round, timer);
    if (round->waiting > 0)
        return;
    round_step *next = round->next;
    round->next = NULL;
    round->hurried &= round->pause == 0;
    next(round->owner);
}

static void schedule(struct round *round)
{
    if (round->waiting == 0 && round->next)
        uv_timer_start(&round->timer, on_due, round->hurried ? 0 : round->pause, 0);
}

struct round *round_begin_wait(struct round *round)
{
    round->waiting++;
    return round;
}

void round_end_wait(void *context)
{
    struct round *round = context;
    round->waiting--;
    if (round->owner)
        schedule(round);
    else if (round->waiting == 0)
        free(round);
}

static void on_closed(uv_handle_t *timer)
{
    round_end_wait(CONTAINER_OF(timer, struct round, timer));
}

void round_close(struct round *round)
{
    round->owner = NULL;
    uv_close((uv_handle_t *)&round_begin_wait(round)->timer, on_closed);
}

bool round_reaches(const struct fleet_node *node)
{
    return server_is_up(node->primary) && server_remote(node->primary);
}

static void on_answer(void *context, const redisReply *reply)
{
    struct question question = *(struct question *)context;
    free(context);
    struct round *round = question.round;
    round->failed |= !reply || reply_is_error(reply);
    struct fleet_node *node = reply && round->owner ? fleet_find_node(round->fleet, question.node_id) : NULL;
    if (node && question.on_reply)
        question.on_reply(round->owner, node, reply);
    round_end_wait(round);
}

/* NULL if the node cannot be asked. */
static struct question *question_new(struct round *round, const struct fleet_node *node,
                                     round_callback *on_reply)
{
    if (!round_reaches(node)) {
        round->failed = true;
        return NULL;
    }
    struct question *question = allocate(sizeof *question);
    *question = (struct question){round_begin_wait(round), node->id, on_reply};
    return question;
}

void round_ask(struct round *round, struct fleet_node *node, round_callback *on_reply, const char *format,
               ...)
{
    struct question *question = question_new(round, node, on_reply);
    if (!question)
        return;
    va_list arguments;
    va_start(arguments, format);
    remote_vcommand(server_remote(node->primary), on_answer, question, format, arguments);
    va_end(arguments);
}

void round_send(struct round *round, struct fleet_node *node, round_callback *on_reply, size_t argc,
                const struct span *argv)
{
    struct question *question = question_new(round, node, on_reply);
    if (question)
        remote_send(server_remote(node->primary), on_answer, question, argc, argv);
}

void round_await_workers(struct round *round)
{
    fleet_publish(round->fleet, round_end_wait, round_begin_wait(round));
}

void round_rest(struct round *round, round_step *next, uint32_t pause)
{
    round->next = next;
    round->pause = pause;
    schedule(round);
}

void round_then(struct round *round, round_step *next)
{
    round_rest(round, next, 0);
}

void round_hurry(struct round *round)
{
    round->hurried = true;
    schedule(round);
}

bool round_take_failure(struct round *round)
{
    bool failed = round->failed;
    round->failed = false;
    return failed;
}
