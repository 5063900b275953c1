#include "base/log.h"

#include "base/text.h"

#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

#define MESSAGE_LIMIT (4 * KIB)
#define QUEUE_LIMIT MIB
#define EVENT_SLOTS 256
#define SECOND UINT64_C(1000000000)
#define LINE_COST (SECOND / LOG_LINES_PER_SECOND)

struct allowance {
    const char *event;
    uint64_t spent_until; /* each line moves this on by LINE_COST; it may lead the clock by one burst */
    uint64_t dropped;
};

static _Atomic enum log_level least_level = LOG_LEVEL_INFO;
static _Atomic enum log_format line_format = LOG_FORMAT_TEXT;

static struct {
    pthread_mutex_t lock;
    uv_cond_t changed;
    uv_thread_t writer;
    bool running;
    bool stopping;
    uint64_t report_at; /* when to tell of dropped lines; 0 while there are none */
    struct text queue;
    struct allowance allowances[EVENT_SLOTS];
} logger = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void append_line(struct text *lines, enum log_level level, const char *event, const char *message)
{
    static const char *const level_names[] = {"debug", "info", "warning", "error"};
    struct timespec now;
    struct tm parts;
    char time[48];
    clock_gettime(CLOCK_REALTIME, &now);
    size_t length = strftime(time, sizeof(time), "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    (void)snprintf(time + length, sizeof(time) - length, ".%03ldZ", now.tv_nsec / 1000000);

    struct text escaped = {0};
    text_append_escaped(&escaped, span_of(message));
    if (line_format == LOG_FORMAT_JSON) {
        json_t *object = json_pack("{ssssssss}", "time", time, "level", level_names[level], "event", event,
                                   "message", text_string(&escaped));
        char *json = json_dumps(object, JSON_COMPACT);
        REQUIRE(json);
        text_printf(lines, "%s\n", json);
        free(json);
        json_decref(object);
    } else {
        text_printf(lines, "%s %s %s %s\n", time, level_names[level], event, text_string(&escaped));
    }
    text_free(&escaped);
}

/* A pipe keeps a write of up to PIPE_BUF whole, and during an upgrade two processes share ours. */
static void write_lines(struct span lines)
{
    while (lines.length) {
        const char *last = memrchr(lines.data, '\n', LESSER(lines.length, PIPE_BUF));
        size_t length = last ? (size_t)(last + 1 - lines.data) : LESSER(lines.length, PIPE_BUF);
        ssize_t written = write(STDERR_FILENO, lines.data, length);
        if (written >= 0)
            lines = span_after(lines, (size_t)written);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return;
    }
}

static struct allowance *allowance_of(const char *event)
{
    struct allowance *slot = logger.allowances;
    while (slot < logger.allowances + EVENT_SLOTS - 1 && slot->event && strcmp(slot->event, event) != 0)
        slot++;
    slot->event = event;
    return slot;
}

static bool admit(const char *event)
{
    struct allowance *allowance = allowance_of(event);
    uint64_t now = uv_hrtime();
    uint64_t spent_until = GREATER(allowance->spent_until, now) + LINE_COST;
    if (spent_until - now <= LOG_BURST * LINE_COST && logger.queue.length < QUEUE_LIMIT) {
        allowance->spent_until = spent_until;
        return true;
    }
    allowance->dropped++;
    if (!logger.report_at) {
        logger.report_at = now + SECOND;
        uv_cond_signal(&logger.changed);
    }
    return false;
}

static void report_dropped(void)
{
    for (struct allowance *slot = logger.allowances; slot < logger.allowances + EVENT_SLOTS; slot++) {
        if (!slot->dropped)
            continue;
        char message[128];
        (void)snprintf(message, sizeof(message), "%llu lines of %s were left out",
                       (unsigned long long)slot->dropped, slot->event);
        append_line(&logger.queue, LOG_LEVEL_WARNING, "log_dropped", message);
        slot->dropped = 0;
    }
    logger.report_at = 0;
}

static void run_writer(void *unused)
{
    (void)unused;
    pthread_mutex_lock(&logger.lock);
    for (;;) {
        uint64_t now = uv_hrtime();
        if (logger.report_at && (logger.stopping || now >= logger.report_at))
            report_dropped();
        if (logger.queue.length) {
            struct text batch = logger.queue;
            logger.queue = (struct text){0};
            pthread_mutex_unlock(&logger.lock);
            write_lines(text_span(&batch));
            text_free(&batch);
            pthread_mutex_lock(&logger.lock);
        } else if (logger.stopping) {
            break;
        } else if (logger.report_at) {
            uv_cond_timedwait(&logger.changed, &logger.lock, logger.report_at - now);
        } else {
            uv_cond_wait(&logger.changed, &logger.lock);
        }
    }
    logger.running = false;
    pthread_mutex_unlock(&logger.lock);
}

void log_start(void)
{
    REQUIRE(!logger.running && uv_cond_init(&logger.changed) == 0);
    logger.running = true;
    logger.stopping = false;
    REQUIRE(uv_thread_create(&logger.writer, run_writer, NULL) == 0);
}

void log_stop(void)
{
    pthread_mutex_lock(&logger.lock);
    logger.stopping = true;
    uv_cond_signal(&logger.changed);
    pthread_mutex_unlock(&logger.lock);

    /* A reader that has stopped reading must not keep the process from ending. */
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 2;
    if (pthread_timedjoin_np(logger.writer, NULL, &deadline) == 0)
        uv_cond_destroy(&logger.changed);
    else
        pthread_detach(logger.writer);
}

void log_configure(enum log_level least, enum log_format format)
{
    least_level = least;
    line_format = format;
}

void log_event(enum log_level level, const char *event, const char *format, ...)
{
    if (level < least_level)
        return;
    int callers_errno = errno;
    pthread_mutex_lock(&logger.lock);
    if (logger.running && !admit(event)) {
        pthread_mutex_unlock(&logger.lock);
        return;
    }

    char message[MESSAGE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(message, sizeof(message), format, arguments) >= (int)sizeof(message))
        memcpy(message + sizeof(message) - sizeof("..."), "...", sizeof("..."));
    va_end(arguments);
    append_line(&logger.queue, level, event, message);

    if (logger.running) {
        uv_cond_signal(&logger.changed);
    } else {
        write_lines(text_span(&logger.queue));
        text_free(&logger.queue);
    }
    pthread_mutex_unlock(&logger.lock);
    errno = callers_errno;
}
