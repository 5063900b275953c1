/* One line for each event, on standard error. Any thread may log, and never waits for the write. */
#pragma once

#include "base/core.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR
};
enum log_format {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON
};

/* For each event. Lines past the limit, or that a stalled reader has no room for, are counted in a
 * `log_dropped` event. */
#define LOG_BURST 1000
#define LOG_LINES_PER_SECOND 100

/* Main thread. log_stop writes what is queued, for two seconds at most. Outside these two, lines are written
 * at once. */
void log_start(void);
void log_stop(void);

void log_configure(enum log_level least, enum log_format format);

/* `event` is a literal in snake_case and the unit of rate limiting. The message is escaped for the format. */
PRINTF_LIKE(3) void log_event(enum log_level level, const char *event, const char *format, ...);

#define log_debug(...) log_event(LOG_LEVEL_DEBUG, __VA_ARGS__)
#define log_info(...) log_event(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_warning(...) log_event(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_event(LOG_LEVEL_ERROR, __VA_ARGS__)
