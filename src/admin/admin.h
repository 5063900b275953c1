/* Everything that operators reach: HTTP and the control sockets. It follows the fleet's plan, and closes with
 * the fleet. Control thread only. */
#pragma once

#include "admin/control.h"
#include "admin/http.h"

struct admin {
    struct reporter reporter;
    struct http http;
    struct control control;
};

/* Once the fleet serves its first plan, and before service_ready. The memory must outlive the loop's run. */
void admin_open(struct admin *admin, struct fleet *fleet);
