/* Gates stand between a command and its handler. A client's state or a pool's view switches them on, one bit
 * each, and with none on they cost one test. Requests pass them in this order. */
#pragma once

#include "proxy/request.h"

enum gate {
    GATE_LOGIN = 1 << 0,      /* the client has not logged in */
    GATE_ACCESS = 1 << 1,     /* its user is restricted */
    GATE_SUBSCRIBED = 1 << 2, /* the client has subscriptions */
    GATE_MULTI = 1 << 3,      /* the client is inside MULTI */
    GATE_DETOUR = 1 << 4,     /* some keys are held, moving or served by stand-ins */
    GATE_STAND_IN = 1 << 5,   /* some node is ejected */
    GATE_HOT = 1 << 6,        /* the pool keeps copies of hot keys */
};

#define CLIENT_GATES (GATE_LOGIN | GATE_ACCESS | GATE_SUBSCRIBED | GATE_MULTI)

/* Returns true to let the request go on. Otherwise the gate has taken it over, as a handler would. */
typedef bool gate_keeper(struct request *request, const struct invocation *invocation);
