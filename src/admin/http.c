#include "admin/http.h"

#include "admin/metrics.h"
#include "admin/status.h"

#include <microhttpd.h>

#define MOST_CONNECTIONS 32
#define IDLE_SECONDS 10
/* When every place is taken, a connection this old gives way, so that slow ones cannot keep a probe out. */
#define GIVE_WAY_MILLISECONDS 500
#define PLAIN_TEXT "text/plain; charset=utf-8"

__asm__(".pushsection .rodata\n"
        ".globl admin_page\n"
        ".hidden admin_page\n"
        "admin_page: .incbin \"src/admin/page.html\"\n"
        ".byte 0\n"
        ".popsection");
extern const char admin_page[];

struct http_connection {
    struct list in_http;
    struct list in_queue;
    struct MHD_Connection *handle;
    uint64_t opened_at;
    const struct document *wanted;
};

/* What is written from a report. */
struct document {
    const char *path;
    const char *type;
    void (*write)(const struct report *report, struct text *body);
};

static void write_status(const struct report *report, struct text *body)
{
    status_write(status_of_daemon(report, STATUS_FOR_ANYONE), body);
}

/* That there is a report shows that every worker's loop turns. */
static void write_health(const struct report *report, struct text *body)
{
    (void)report;
    text_append(body, SPAN("ok\n"));
}

static const struct document documents[] = {
    {"/healthz", PLAIN_TEXT, write_health},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", metrics_write},
    {"/status", "application/json", write_status},
};

/* Takes over the body. */
static struct MHD_Response *response_of(struct text body, const char *type)
{
    struct MHD_Response *response =
        MHD_create_response_from_buffer(body.length, body.data, MHD_RESPMEM_MUST_FREE);
    REQUIRE(response);
    MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "Allow", "GET, HEAD");
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Content-Security-Policy",
                            "default-src 'none'; connect-src 'self'; img-src data:; "
                            "script-src 'unsafe-inline'; style-src 'unsafe-inline'");
    /* A connection that lasted would go on reading a process or an address that has been replaced. */
    MHD_add_response_header(response, "Connection", "close");
    return response;
}

static enum MHD_Result say(struct MHD_Connection *handle, unsigned status, const char *type,
                           const char *words)
{
    struct text body = {0};
    text_printf(&body, "%s\n", words);
    struct MHD_Response *response = response_of(body, type);
    enum MHD_Result result = MHD_queue_response(handle, status, response);
    MHD_destroy_response(response);
    return result;
}

static void run(struct http *http);

static void on_timer(uv_timer_t *timer)
{
    run(CONTAINER_OF(timer, struct http, timer));
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    run(CONTAINER_OF(poll, struct http, poll));
}

static void run(struct http *http)
{
    MHD_run(http->daemon);
    MHD_UNSIGNED_LONG_LONG timeout = 0;
    /* Never 0: libuv would run the timer again without polling. */
    if (MHD_get_timeout(http->daemon, &timeout) == MHD_YES)
        uv_timer_start(&http->timer, on_timer, GREATER(timeout, 1), 0);
}

static void serve_document(struct http *http, const struct document *document, const struct report *report)
{
    struct MHD_Response *response = NULL;
    LIST_EACH (item, &http->served) {
        struct http_connection *connection = CONTAINER_OF(item, struct http_connection, in_queue);
        if (connection->wanted != document)
            continue;
        if (report && !response) {
            struct text body = {0};
            document->write(report, &body);
            response = response_of(body, document->type);
        }
        if (response)
            MHD_queue_response(connection->handle, MHD_HTTP_OK, response);
        else
            say(connection->handle, MHD_HTTP_SERVICE_UNAVAILABLE, PLAIN_TEXT, REPORT_MISSING);
        list_remove(item);
        MHD_resume_connection(connection->handle);
    }
    if (response)
        MHD_destroy_response(response);
}

static void ask_for_report(struct http *http)
{
    if (list_is_empty(&http->waiting) || !list_is_empty(&http->served))
        return;
    list_take_all(&http->served, &http->waiting);
    reporter_request(http->reporter, &http->request);
}

static void on_report(struct report_request *request, const struct report *report)
{
    struct http *http = CONTAINER_OF(request, struct http, request);
    for (struct list *item; !report && (item = list_take(&http->waiting));)
        list_append(&http->served, item);
    for (size_t i = 0; i < COUNT_OF(documents); i++)
        serve_document(http, &documents[i], report);
    ask_for_report(http);
    uv_timer_start(&http->timer, on_timer, 0, 0);
}

static enum MHD_Result await_report(struct http *http, struct MHD_Connection *handle,
                                    const struct document *document)
{
    struct http_connection *connection =
        MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (connection->wanted || !http->reporter->fleet->workers)
        return MHD_NO;
    connection->wanted = document;
    MHD_suspend_connection(handle);
    list_append(&http->waiting, &connection->in_queue);
    ask_for_report(http);
    return MHD_YES;
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *handle, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **state)
{
    (void)version, (void)upload, (void)upload_size, (void)state;
    struct http *http = context;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return say(handle, MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN_TEXT, "this server is read-only");
    if (strcmp(path, "/") == 0)
        return say(handle, MHD_HTTP_OK, "text/html; charset=utf-8", admin_page);
    if (strcmp(path, "/readyz") == 0) {
        const char *fault = report_unreadiness(http->reporter->fleet);
        return say(handle, fault ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK, PLAIN_TEXT,
                   fault ? fault : "ready");
    }
    for (size_t i = 0; i < COUNT_OF(documents); i++)
        if (strcmp(path, documents[i].path) == 0)
            return await_report(http, handle, &documents[i]);
    return say(handle, MHD_HTTP_NOT_FOUND, PLAIN_TEXT, "try /, /metrics, /status, /healthz or /readyz");
}

static void on_connection(void *context, struct MHD_Connection *handle, void **slot,
                          enum MHD_ConnectionNotificationCode event)
{
    struct http *http = context;
    struct http_connection *connection = *slot;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *slot = connection = allocate(sizeof *connection);
        *connection = (struct http_connection){.handle = handle, .opened_at = uv_now(http->timer.loop)};
        list_init(&connection->in_queue);
        list_append(&http->connections, &connection->in_http);
        http->connection_count++;
    } else {
        list_remove(&connection->in_http);
        free(connection);
        http->connection_count--;
    }
}

static bool has_room(struct door *door)
{
    struct http *http = CONTAINER_OF(door, struct http, door);
    if (http->connection_count < MOST_CONNECTIONS)
        return true;
    LIST_EACH (item, &http->connections) {
        struct http_connection *connection = CONTAINER_OF(item, struct http_connection, in_http);
        if (list_is_empty(&connection->in_queue) &&
            uv_now(http->timer.loop) - connection->opened_at >= GIVE_WAY_MILLISECONDS)
            shutdown(
                MHD_get_connection_info(connection->handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                SHUT_RDWR);
    }
    return false;
}

static void on_accepted(struct door *door, int fd)
{
    struct http *http = CONTAINER_OF(door, struct http, door);
    struct sockaddr_storage peer = {0};
    socklen_t length = sizeof peer;
    getpeername(fd, (struct sockaddr *)&peer, &length);
    MHD_add_connection(http->daemon, fd, (struct sockaddr *)&peer, length); /* closes it on failure */
    run(http);
}

static void start_daemon(struct http *http)
{
    http->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0,
                                    NULL, NULL, on_request, http, MHD_OPTION_NOTIFY_CONNECTION, on_connection,
                                    http, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    if (!http->daemon) {
        log_error("admin_failed", "cannot start the HTTP server; the next reload tries again");
        return;
    }
    int fd = MHD_get_daemon_info(http->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    REQUIRE(uv_poll_init(http->timer.loop, &http->poll, fd) == 0);
    uv_poll_start(&http->poll, UV_READABLE, on_poll);
}

void http_use(struct http *http, struct listener *listener)
{
    if (listener && !http->daemon)
        start_daemon(http);
    door_use(&http->door, http->daemon ? listener : NULL);
}

bool http_owes_answers(const struct http *http)
{
    return http->connection_count > 0;
}

void http_open(struct http *http, struct reporter *reporter)
{
    *http = (struct http){
        .door = {.on_accepted = on_accepted, .has_room = has_room},
        .reporter = reporter,
        .request = {.on_report = on_report},
    };
    list_init(&http->connections);
    list_init(&http->waiting);
    list_init(&http->served);
    door_open(&http->door, &reporter->fleet->loop);
    uv_timer_init(&reporter->fleet->loop, &http->timer);
}

void http_close(struct http *http)
{
    door_close(&http->door);
    if (http->daemon) {
        MHD_run(http->daemon); /* the library refuses to stop with a connection still suspended */
        uv_close((uv_handle_t *)&http->poll, NULL);
        MHD_stop_daemon(http->daemon);
    }
    uv_close((uv_handle_t *)&http->timer, NULL);
}
