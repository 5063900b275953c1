/* The control socket, for the daemon's own user and root. Control thread only.
 *
 * One call to a connection. The caller sends words, each ended by a NUL, and shuts down its sending side. The
 * answer is {"result": ...} or {"error": "..."}. To add a command, add a row in control_commands.c. */
#pragma once

#include "admin/door.h"
#include "admin/report.h"

#include <jansson.h>

#define CONTROL_MOST_WORDS 8

struct control_door {
    struct door door;
    struct control *control;
};

struct control {
    struct reporter *reporter;
    struct control_door automatic, configured;
    struct list calls;
    size_t call_count;
};

struct control_call {
    struct fleet *fleet;
    struct control *control;
    const char *words[CONTROL_MOST_WORDS + 1]; /* the command and its arguments, then NULL */
    size_t word_count;
    struct report_request request; /* for the command's use */

    struct list link;
    uv_pipe_t pipe;
    uv_write_t write;
    struct text input, output;
};

void control_open(struct control *control, struct reporter *reporter);

/* Once every command that was run has answered. */
void control_close(struct control *control);

/* A call lives until exactly one of these is called, which may be at any later time. Takes over `result`. */
void control_answer(struct control_call *call, json_t *result);
PRINTF_LIKE(2) void control_refuse(struct control_call *call, const char *format, ...);

/* In control_commands.c. */
void control_run(struct control_call *call);
