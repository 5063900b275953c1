#include "fleet/upgrade.h"

#include "base/log.h"
#include "net/conn.h"
#include "net/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Holds a letter for each listener: `m` if the service manager owns it, else `o`. */
#define HANDOVER_SOCKETS "RINGWAY_HANDOVER"
#define CHANNEL_FD 3
#define FIRST_LISTENER_FD 4
#define READY_TIMEOUT_SECONDS 60

struct upgrade {
    uv_process_t process;
    uv_timer_t deadline;
    struct conn channel;
    int open_handles;
    void (*on_done)(void *context, int successor);
    void *context;
};

static void release(struct upgrade *upgrade)
{
    if (--upgrade->open_handles == 0)
        free(upgrade);
}

static void on_handle_closed(uv_handle_t *handle)
{
    release(handle->data);
}

static void on_channel_closed(struct conn *channel)
{
    release(CONTAINER_OF(channel, struct upgrade, channel));
}

static void close_handles(struct upgrade *upgrade)
{
    conn_close(&upgrade->channel, on_channel_closed);
    uv_close((uv_handle_t *)&upgrade->deadline, on_handle_closed);
    uv_close((uv_handle_t *)&upgrade->process, on_handle_closed);
}

static void finish(struct upgrade *upgrade, int successor)
{
    /* First, so that the service manager knows the successor before the successor speaks to it. */
    upgrade->on_done(upgrade->context, successor);
    close_handles(upgrade);
}

static void on_channel_event(struct conn *channel, unsigned events)
{
    struct upgrade *upgrade = CONTAINER_OF(channel, struct upgrade, channel);
    char ready = 0;
    ssize_t got = events & CONN_FAILED ? CONN_BROKEN : conn_read(channel, &ready, 1);
    if (got > 0)
        finish(upgrade, upgrade->process.pid);
    else if (got != CONN_AGAIN)
        conn_want(channel, 0); /* its exit, or the deadline, follows */
}

static void on_successor_exit(uv_process_t *process, int64_t status, int signal_number)
{
    log_error("upgrade_failed", "process %d ended with %s %d before it was ready; this one goes on serving",
              process->pid, signal_number ? "signal" : "status", signal_number ? signal_number : (int)status);
    finish(process->data, 0);
}

static void on_deadline(uv_timer_t *timer)
{
    struct upgrade *upgrade = timer->data;
    log_warning("upgrade_stalled", "process %d is not ready after %d s, and is being killed",
                upgrade->process.pid, READY_TIMEOUT_SECONDS);
    conn_want(&upgrade->channel, 0);
    uv_process_kill(&upgrade->process, SIGKILL);
}

/* Ours, but for what describes this process alone, and with a free place at the front. */
static char **successor_environment(void)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **variables = allocate_zeroed(count + 2, sizeof(char *));
    char **next = variables + 1;
    for (size_t i = 0; i < count; i++) {
        struct span variable = span_of(environ[i]);
        if (!span_starts_with(variable, SPAN(HANDOVER_SOCKETS "=")) &&
            !span_starts_with(variable, SPAN("LISTEN_PID=")) &&
            !span_starts_with(variable, SPAN("WATCHDOG_PID=")))
            *next++ = environ[i];
    }
    return variables;
}

/* The path this process was started by, not /proc/self/exe: the file or a link to it has been replaced. */
static char *program_path(void)
{
    return (char *)getauxval(AT_EXECFN);
}

static int spawn_successor(struct upgrade *upgrade, uv_loop_t *loop, const char *fleet_path, int channel)
{
    size_t count = 0;
    struct listener **listeners = listener_retain_all(&count);
    uv_stdio_container_t *inherited = allocate_zeroed(FIRST_LISTENER_FD + count, sizeof(*inherited));
    struct text sockets = {0};
    text_printf(&sockets, HANDOVER_SOCKETS "=");
    for (int fd = 0; fd <= CHANNEL_FD; fd++)
        inherited[fd] = (uv_stdio_container_t){UV_INHERIT_FD, {.fd = fd == CHANNEL_FD ? channel : fd}};
    for (size_t i = 0; i < count; i++) {
        inherited[FIRST_LISTENER_FD + i] =
            (uv_stdio_container_t){UV_INHERIT_FD, {.fd = listener_fd(listeners[i])}};
        text_printf(&sockets, "%c", listener_is_managed(listeners[i]) ? 'm' : 'o');
    }

    uv_process_options_t options = {
        .exit_cb = on_successor_exit,
        .file = program_path(),
        .args = (char *[]){program_path(), "serve", (char *)fleet_path, NULL},
        .env = successor_environment(),
        .stdio_count = FIRST_LISTENER_FD + (int)count,
        .stdio = inherited,
    };
    options.env[0] = sockets.data;
    int status = uv_spawn(loop, &upgrade->process, &options);

    for (size_t i = 0; i < count; i++)
        listener_release(listeners[i]);
    free(listeners);
    free(inherited);
    free(options.env);
    text_free(&sockets);
    return status;
}

static struct upgrade *refuse(const char *cause)
{
    log_error("upgrade_failed", "cannot start %s: %s; this process goes on serving", program_path(), cause);
    return NULL;
}

struct upgrade *upgrade_begin(uv_loop_t *loop, const char *fleet_path,
                              void (*on_done)(void *context, int successor), void *context)
{
    if (getpid() == 1)
        return refuse("a container ends with its first process, so replace the container");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return refuse(strerrordesc_np(errno));

    struct upgrade *upgrade = allocate(sizeof(*upgrade));
    *upgrade = (struct upgrade){.open_handles = 3, .on_done = on_done, .context = context};
    int error = conn_adopt(&upgrade->channel, loop, ends[0], NULL, on_channel_event);
    if (error) {
        close(ends[1]);
        free(upgrade);
        return refuse(strerrordesc_np(error));
    }
    error = -spawn_successor(upgrade, loop, fleet_path, ends[1]);
    close(ends[1]);
    uv_timer_init(loop, &upgrade->deadline);
    upgrade->process.data = upgrade->deadline.data = upgrade;
    if (error) {
        close_handles(upgrade);
        return refuse(strerrordesc_np(error));
    }
    uv_timer_start(&upgrade->deadline, on_deadline, READY_TIMEOUT_SECONDS * 1000, 0);
    log_info("upgrading", "started %s as process %d", program_path(), upgrade->process.pid);
    return upgrade;
}

void upgrade_cancel(struct upgrade *upgrade)
{
    uv_process_kill(&upgrade->process, SIGTERM);
    close_handles(upgrade);
}

int upgrade_inherit_sockets(void)
{
    const char *sockets = getenv(HANDOVER_SOCKETS);
    if (!sockets || fcntl(CHANNEL_FD, F_SETFD, FD_CLOEXEC) != 0)
        return -1;
    for (int i = 0; sockets[i]; i++)
        listener_inherit(FIRST_LISTENER_FD + i, sockets[i] == 'm');
    return CHANNEL_FD;
}

void upgrade_report_ready(int channel)
{
    send(channel, "R", 1, MSG_NOSIGNAL);
}
