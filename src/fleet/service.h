/* The daemon as a system service: what it tells the service manager, its watchdog, and its replacement by a
 * new binary. It lives inside its fleet. Control thread only. */
#pragma once

#include "proxy/workers.h"

struct fleet;

struct service {
    enum {
        SERVICE_STARTING,
        SERVICE_IN_CHARGE, /* only now may it speak to the service manager, or be replaced */
        SERVICE_RETIRING,  /* a successor serves, and this process keeps only the clients it has */
        SERVICE_STOPPING,
    } phase;

    /* May be set after service_open. Whoever accepts on a listener that is no pool's must stop then. */
    void (*on_replaced)(struct fleet *fleet);
    /* Set with it. While this is true the process stays, as it does for a client. */
    bool (*owes_answers)(struct fleet *fleet);

    struct upgrade *upgrade;
    bool upgrade_is_due; /* it was asked for during the start */
    bool reloaded_while_upgrading;
    int predecessor_channel;
    struct conn predecessor; /* open while its on_event is set */

    /* A round visits every worker. The next starts only once it is back, so a stuck worker ends them. */
    uv_timer_t next_round;
    struct visit round;
    bool round_is_out;
    bool round_closes_doors;
    size_t clients_left;
    uint64_t retire_at;
};

/* Before any listener is opened, since it takes in the sockets that this process inherited. */
void service_open(struct service *service);

/* Once the workers accept and every listener is open: inherited sockets that are still unused get closed. */
void service_ready(struct service *service);

void service_reloading(struct service *service);
void service_reloaded(struct service *service, bool applied);

/* Starts the binary now on disk. If that comes to serve, the fleet stops when its clients have left. */
void service_upgrade(struct service *service);

/* As the fleet begins to stop. */
void service_close(struct service *service);
