#include "admin/admin.h"

#include "admin/rendezvous.h"

static void follow_plan(struct fleet *fleet)
{
    struct admin *admin = fleet->observer.context;
    http_use(&admin->http, fleet->plan->admin);
    door_use(&admin->control.configured.door, fleet->plan->control);
}

static void leave_to_successor(struct fleet *fleet)
{
    struct admin *admin = fleet->observer.context;
    fleet->observer.on_committed = NULL;
    http_use(&admin->http, NULL);
    door_use(&admin->control.configured.door, NULL);
    door_use(&admin->control.automatic.door, NULL);
}

static bool owes_answers(struct fleet *fleet)
{
    struct admin *admin = fleet->observer.context;
    return http_owes_answers(&admin->http);
}

static void close_admin(struct fleet *fleet)
{
    struct admin *admin = fleet->observer.context;
    reporter_close(&admin->reporter);
    http_close(&admin->http);
    control_close(&admin->control);
}

/* Traffic does not depend on it, so a host with nowhere to put it is still served. */
static void open_automatic_socket(struct admin *admin, const struct fleet *fleet)
{
    struct text error = {0};
    struct listener *listener = rendezvous_listen(fleet->reloader.path, &error);
    if (listener)
        log_info("control_socket", "%s", listener_address(listener)->host);
    else if (!fleet->plan->control)
        log_warning("control_socket_missing", "%s; set control_socket to a path that this user can write",
                    text_string(&error));
    door_use(&admin->control.automatic.door, listener);
    listener_release(listener);
    text_free(&error);
}

void admin_open(struct admin *admin, struct fleet *fleet)
{
    reporter_open(&admin->reporter, fleet);
    http_open(&admin->http, &admin->reporter);
    control_open(&admin->control, &admin->reporter);
    fleet->observer = (struct fleet_observer){follow_plan, close_admin, admin};
    fleet->service.on_replaced = leave_to_successor;
    fleet->service.owes_answers = owes_answers;
    follow_plan(fleet);
    open_automatic_socket(admin, fleet);
}
