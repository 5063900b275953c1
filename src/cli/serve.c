/* The daemon as a process: limits, signals and exit status. The main thread is the control thread. */
#include "admin/admin.h"
#include "cli/commands.h"
#include "fleet/fleet.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static const int handled_signals[] = {SIGHUP, SIGUSR2, SIGTERM, SIGINT};

struct daemon {
    struct fleet fleet;
    struct admin admin;
    uv_signal_t signals[COUNT_OF(handled_signals)];
    int status;
};

static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    (void)setrlimit(RLIMIT_NOFILE, &limit);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct fleet *fleet = &((struct daemon *)handle->data)->fleet;
    if (fleet->stopping)
        return;
    if (number == SIGHUP) {
        reload_request(fleet, NULL, NULL);
        return;
    }
    if (number == SIGUSR2) {
        service_upgrade(&fleet->service);
        return;
    }
    log_info("stopping", "answering what is in flight, on %s", number == SIGTERM ? "SIGTERM" : "SIGINT");
    fleet_stop(fleet);
}

/* The handles do not keep the loop alive, so they can stay until all else has closed. */
static void catch_signals(struct daemon *daemon)
{
    (void)signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++) {
        uv_signal_t *handle = &daemon->signals[i];
        REQUIRE(uv_signal_init(&daemon->fleet.loop, handle) == 0);
        handle->data = daemon;
        REQUIRE(uv_signal_start(handle, on_signal, handled_signals[i]) == 0);
        uv_unref((uv_handle_t *)handle);
    }
}

/* Closing a handle restores the default action, by which a late signal would spoil the exit status. */
static void block_signals(struct daemon *daemon)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        sigaddset(&blocked, handled_signals[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    for (size_t i = 0; i < COUNT_OF(handled_signals); i++)
        uv_close((uv_handle_t *)&daemon->signals[i], NULL);
    uv_run(&daemon->fleet.loop, UV_RUN_DEFAULT);
}

static void on_started(void *context, bool applied, const char *report)
{
    struct daemon *daemon = context;
    if (daemon->fleet.stopping)
        return;
    if (applied) {
        admin_open(&daemon->admin, &daemon->fleet);
        log_info("ready", "ringway %s serves %s", RINGWAY_VERSION, report);
        service_ready(&daemon->fleet.service);
        return;
    }
    log_error("start_failed", "%s", report);
    daemon->status = EXIT_FAILURE;
    fleet_stop(&daemon->fleet);
}

int cli_serve(int argc, char **argv)
{
    if (argc != 2)
        return CLI_USAGE;
    struct daemon daemon = {.status = EXIT_SUCCESS};
    raise_descriptor_limit();
    fleet_open(&daemon.fleet, argv[1]);
    catch_signals(&daemon);
    log_start();

    reload_request(&daemon.fleet, on_started, &daemon);
    uv_run(&daemon.fleet.loop, UV_RUN_DEFAULT);

    if (daemon.status == EXIT_SUCCESS)
        log_info("stopped", "all clients are closed");
    log_stop();
    if (daemon.fleet.left_threads)
        _exit(daemon.status);
    block_signals(&daemon);
    REQUIRE(uv_loop_close(&daemon.fleet.loop) == 0);
    return daemon.status;
}
