#include "proxy/stats.h"

const char *error_cause_name(enum error_cause cause)
{
    static const char *const names[CAUSE_COUNT] = {
        [CAUSE_NONE] = "none",
        [CAUSE_NODE_REPLY] = "node_reply",
        [CAUSE_NODE_DOWN] = "node_down",
        [CAUSE_CONNECTION] = "connection",
        [CAUSE_TIMEOUT] = "timeout",
        [CAUSE_BAD_COMMAND] = "bad_command",
        [CAUSE_CROSS_NODE] = "cross_node",
        [CAUSE_AUTH] = "auth",
        [CAUSE_REFUSED] = "refused",
        [CAUSE_LIMIT] = "limit",
    };
    return names[cause];
}

const char *close_reason_name(enum close_reason reason)
{
    static const char *const names[CLOSE_REASON_COUNT] = {
        [CLOSE_BY_CLIENT] = "by_client",
        [CLOSE_SHUTDOWN] = "shutdown",
        [CLOSE_KILLED] = "killed",
        [CLOSE_RECONFIGURED] = "reconfigured",
        [CLOSE_MISSED_MESSAGES] = "missed_messages",
        [CLOSE_IDLE] = "idle",
        [CLOSE_PROTOCOL_ERROR] = "protocol_error",
        [CLOSE_LOGIN_TIMEOUT] = "login_timeout",
        [CLOSE_CLIENT_LIMIT] = "client_limit",
        [CLOSE_INPUT_LIMIT] = "input_limit",
        [CLOSE_OUTPUT_LIMIT] = "output_limit",
        [CLOSE_MEMORY_LIMIT] = "memory_limit",
    };
    return names[reason];
}
