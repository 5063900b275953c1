#include "fleet/service.h"

#include "fleet/fleet.h"
#include "fleet/notify.h"
#include "fleet/upgrade.h"

#include <inttypes.h>
#include <unistd.h>

#define FEEDS_PER_TIMEOUT 4
#define RETIRING_ROUND_MILLISECONDS 50

static struct fleet *fleet_of(struct service *service)
{
    return CONTAINER_OF(service, struct fleet, service);
}

static void visit_worker(struct visit *round, struct worker *worker)
{
    struct service *service = CONTAINER_OF(round, struct service, round);
    if (service->round_closes_doors)
        service->clients_left += worker_stop_accepting(worker);
}

static void on_round_back(struct visit *round);

static void start_round(uv_timer_t *timer)
{
    struct service *service = CONTAINER_OF(timer, struct service, next_round);
    if (service->round_is_out)
        return;
    service->round_is_out = true;
    service->round_closes_doors = service->phase == SERVICE_RETIRING;
    service->clients_left = 0;
    service->round = (struct visit){.on_worker = visit_worker, .on_done = on_round_back};
    workers_visit(fleet_of(service)->workers, &fleet_of(service)->mailbox, &service->round);
}

static bool may_retire(struct service *service)
{
    struct fleet *fleet = fleet_of(service);
    bool needed = service->clients_left > 0 || (service->owes_answers && service->owes_answers(fleet));
    return !needed || uv_now(&fleet->loop) >= service->retire_at;
}

static void on_round_back(struct visit *round)
{
    struct service *service = CONTAINER_OF(round, struct service, round);
    service->round_is_out = false;
    if (service->phase == SERVICE_IN_CHARGE) {
        notify_feed_watchdog();
    } else if (service->phase == SERVICE_RETIRING && service->round_closes_doors && may_retire(service)) {
        log_info("retired", "process %d is stopping, with %zu clients left", getpid(), service->clients_left);
        fleet_stop(fleet_of(service));
    }
}

static void on_upgrade_done(void *context, int successor)
{
    struct service *service = context;
    service->upgrade = NULL;
    if (!successor) {
        notify_send("STATUS=Serving; the last upgrade failed");
        return;
    }
    uint32_t patience = fleet_of(service)->plan->config->drain_timeout;
    notify_send("MAINPID=%d", successor);
    listener_disown_all();
    /* It may have read the fleet file before that edit. */
    if (service->reloaded_while_upgrading)
        uv_kill(successor, SIGHUP);
    log_info("upgraded", "process %d serves now; process %d keeps its clients for up to %" PRIu32 " ms",
             successor, getpid(), patience);

    service->phase = SERVICE_RETIRING;
    service->retire_at = uv_now(&fleet_of(service)->loop) + patience;
    uv_timer_start(&service->next_round, start_round, 0, RETIRING_ROUND_MILLISECONDS);
    if (service->on_replaced)
        service->on_replaced(fleet_of(service));
}

void service_upgrade(struct service *service)
{
    if (service->phase == SERVICE_STARTING) {
        service->upgrade_is_due = true;
        return;
    }
    if (service->phase != SERVICE_IN_CHARGE || service->upgrade) {
        log_warning("upgrade_ignored", "process %d is being replaced already", getpid());
        return;
    }
    service->reloaded_while_upgrading = false;
    service->upgrade =
        upgrade_begin(&fleet_of(service)->loop, fleet_of(service)->reloader.path, on_upgrade_done, service);
}

static void announce_ready(const struct service *service, const char *remark)
{
    if (service->phase == SERVICE_IN_CHARGE)
        notify_send("READY=1\nSTATUS=Serving%s", remark);
}

static void take_charge(struct service *service)
{
    service->phase = SERVICE_IN_CHARGE;
    listener_settle_inherited();
    announce_ready(service, "");
    uint64_t timeout = notify_watchdog_timeout();
    if (timeout)
        uv_timer_start(&service->next_round, start_round, 0, GREATER(timeout / FEEDS_PER_TIMEOUT, 1));
    if (service->upgrade_is_due)
        service_upgrade(service);
}

static void leave_predecessor(struct service *service)
{
    if (service->predecessor.on_event)
        conn_close(&service->predecessor, NULL);
    service->predecessor.on_event = NULL;
}

static void on_predecessor_gone(struct conn *conn, unsigned events)
{
    (void)events;
    struct service *service = CONTAINER_OF(conn, struct service, predecessor);
    leave_predecessor(service);
    take_charge(service);
}

void service_open(struct service *service)
{
    notify_inherit_sockets();
    *service = (struct service){.predecessor_channel = upgrade_inherit_sockets()};
    uv_timer_init(&fleet_of(service)->loop, &service->next_round);
}

void service_ready(struct service *service)
{
    if (service->predecessor_channel < 0) {
        take_charge(service);
        return;
    }
    REQUIRE(conn_adopt(&service->predecessor, &fleet_of(service)->loop, service->predecessor_channel, NULL,
                       on_predecessor_gone) == 0);
    upgrade_report_ready(service->predecessor_channel);
}

void service_reloading(struct service *service)
{
    service->reloaded_while_upgrading = true;
    if (service->phase == SERVICE_IN_CHARGE)
        notify_send("RELOADING=1\nMONOTONIC_USEC=%" PRIu64, uv_hrtime() / 1000);
}

void service_reloaded(struct service *service, bool applied)
{
    announce_ready(service, applied ? "" : " an earlier fleet file; the last reload failed");
}

void service_close(struct service *service)
{
    if (service->phase == SERVICE_IN_CHARGE)
        notify_send("STOPPING=1");
    service->phase = SERVICE_STOPPING;
    uv_close((uv_handle_t *)&service->next_round, NULL);
    leave_predecessor(service);
    if (service->upgrade)
        upgrade_cancel(service->upgrade);
    service->upgrade = NULL;
    listener_release_inherited();
}
