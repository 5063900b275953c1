#include "admin/control.h"

#include "admin/status.h"

#include <unistd.h>

#define MOST_CALLS 64
#define LONGEST_REQUEST (256 * KIB)
#define READ_SIZE (16 * KIB)

static void on_closed(uv_handle_t *pipe)
{
    struct control_call *call = pipe->data;
    list_remove(&call->link);
    call->control->call_count--;
    text_free(&call->input);
    text_free(&call->output);
    free(call);
}

static void hang_up(struct control_call *call)
{
    if (!uv_is_closing((uv_handle_t *)&call->pipe))
        uv_close((uv_handle_t *)&call->pipe, on_closed);
}

static void on_written(uv_write_t *write, int status)
{
    (void)status;
    hang_up(CONTAINER_OF(write, struct control_call, write));
}

static void send_answer(struct control_call *call, const char *kind, json_t *value)
{
    status_write(json_pack("{s:o}", kind, value), &call->output);
    uv_buf_t buffer = {.base = call->output.data, .len = call->output.length};
    if (uv_write(&call->write, (uv_stream_t *)&call->pipe, &buffer, 1, on_written) != 0)
        hang_up(call);
}

void control_answer(struct control_call *call, json_t *result)
{
    send_answer(call, "result", result);
}

void control_refuse(struct control_call *call, const char *format, ...)
{
    struct text cause = {0};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&cause, format, arguments);
    va_end(arguments);
    send_answer(call, "error", status_string(text_string(&cause)));
    text_free(&cause);
}

static bool split_words(struct control_call *call)
{
    size_t at = 0;
    while (at < call->input.length && call->word_count < CONTROL_MOST_WORDS) {
        call->words[call->word_count++] = call->input.data + at;
        at += strlen(call->input.data + at) + 1;
    }
    return call->word_count > 0 && at == call->input.length;
}

static void offer_room(uv_handle_t *pipe, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    *buffer = uv_buf_init(text_reserve(&((struct control_call *)pipe->data)->input, READ_SIZE), READ_SIZE);
}

static void on_read(uv_stream_t *pipe, ssize_t count, const uv_buf_t *buffer)
{
    (void)buffer;
    struct control_call *call = pipe->data;
    text_commit(&call->input, (size_t)GREATER(count, 0));
    if (count >= 0 && call->input.length <= LONGEST_REQUEST)
        return;
    uv_read_stop(pipe);
    if (count >= 0)
        control_refuse(call, "a request holds at most %zu bytes", LONGEST_REQUEST);
    else if (count != UV_EOF)
        hang_up(call);
    else if (split_words(call))
        control_run(call);
    else
        control_refuse(call, "expected 1 to %d words, each ended by a NUL", CONTROL_MOST_WORDS);
}

/* The file's mode says the same, unless a service manager made the socket. */
static bool is_from_owner(int fd)
{
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

static struct control *control_of(struct door *door)
{
    return CONTAINER_OF(door, struct control_door, door)->control;
}

static void on_accepted(struct door *door, int fd)
{
    if (!is_from_owner(fd)) {
        close(fd);
        return;
    }
    struct control_call *call = allocate_zeroed(1, sizeof *call);
    call->control = control_of(door);
    call->fleet = call->control->reporter->fleet;
    list_append(&call->control->calls, &call->link);
    call->control->call_count++;
    uv_pipe_init(&call->fleet->loop, &call->pipe, 0);
    call->pipe.data = call;
    REQUIRE(uv_pipe_open(&call->pipe, fd) == 0);
    uv_read_start((uv_stream_t *)&call->pipe, offer_room, on_read);
}

static bool has_room(struct door *door)
{
    return control_of(door)->call_count < MOST_CALLS;
}

void control_open(struct control *control, struct reporter *reporter)
{
    struct control_door door = {{.on_accepted = on_accepted, .has_room = has_room}, control};
    *control = (struct control){.reporter = reporter, .automatic = door, .configured = door};
    list_init(&control->calls);
    door_open(&control->automatic.door, &reporter->fleet->loop);
    door_open(&control->configured.door, &reporter->fleet->loop);
}

void control_close(struct control *control)
{
    door_close(&control->automatic.door);
    door_close(&control->configured.door);
    LIST_EACH (item, &control->calls)
        hang_up(CONTAINER_OF(item, struct control_call, link));
}
