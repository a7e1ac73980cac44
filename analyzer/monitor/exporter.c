/* One thread, on libevent. A client can hold one of a few connections, for a few seconds. */
#include "analyzer/monitor/exporter.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/http.h>
#include <limits.h>
#include <netdb.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/base/times.h"
#include "analyzer/monitor/exposition.h"

enum {
    FRESH_US = SECOND_US / 10, /* however often it is asked, it reads no more often */
    MOST_CONNECTIONS = 128,
    MOST_HEADER_BYTES = 16 << 10,
    CONNECTION_US = 10 * SECOND_US,
};

struct connection {
    struct bufferevent *stream;
    uint64_t due_us;
};

/* The arena is the follower's, so nothing here lies in it. */
struct exporter {
    struct follower *follower;
    const struct readings *readings;
    uint64_t read_us;
    const char *file;
    char temporary[PATH_MAX + 32];
    int file_error; /* of the last try */
    struct event_base *base;
    struct connection connections[MOST_CONNECTIONS];
    size_t connection_count; /* ever */
};

static void refresh(struct exporter *exporter)
{
    if (exporter->readings && time_steady_us() < exporter->read_us + FRESH_US)
        return;
    exporter->readings = follower_read(exporter->follower);
    exporter->read_us = time_steady_us();
}

/* Returns 0, or an errno. */
static int replace_file(const struct exporter *exporter, const struct readings *readings)
{
    unlink(exporter->temporary);
    FILE *out = fopen(exporter->temporary, "wxe");
    if (!out)
        return errno;
    exposition_write(readings, out);
    bool is_written = !ferror(out);
    if (!fclose(out) && is_written && !rename(exporter->temporary, exporter->file))
        return 0;
    int error = errno ? errno : EIO;
    unlink(exporter->temporary);
    return error;
}

/* The server clears a connection's callbacks as it closes that. */
static void hang_up(struct connection *connection)
{
    void *owner;
    if (!connection->stream)
        return;
    bufferevent_getcb(connection->stream, NULL, NULL, NULL, &owner);
    if (owner)
        bufferevent_trigger_event(connection->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
    bufferevent_decref(connection->stream);
    connection->stream = NULL;
}

static void on_tick(evutil_socket_t unused, short events, void *argument)
{
    (void)unused, (void)events;
    struct exporter *exporter = argument;
    /* The server's own timeout never comes to a client that drips its request, or floods it. */
    for (size_t i = 0; i < MOST_CONNECTIONS; i++)
        if (time_steady_us() >= exporter->connections[i].due_us)
            hang_up(&exporter->connections[i]);
    refresh(exporter);
    int error = exporter->file ? replace_file(exporter, exporter->readings) : 0;
    if (error && error != exporter->file_error)
        warn("cannot write %s: %s; it is out of date until that is mended", exporter->file,
             strerror(error));
    exporter->file_error = error;
}

static void on_signal(evutil_socket_t number, short events, void *argument)
{
    (void)number, (void)events;
    event_base_loopbreak(argument);
}

static void on_request(struct evhttp_request *request, void *argument)
{
    struct exporter *exporter = argument;
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    if (!path || !text_matches("/metrics|/metrics/|/", path)) {
        evhttp_send_error(request, HTTP_NOTFOUND, NULL);
        return;
    }
    refresh(exporter);
    char *text;
    size_t size;
    FILE *out = need(open_memstream(&text, &size));
    exposition_write(exporter->readings, out);
    fclose(out);
    if (evhttp_request_get_command(request) == EVHTTP_REQ_GET)
        evbuffer_add(evhttp_request_get_output_buffer(request), text, size);
    free(text);
    evhttp_add_header(headers, "Content-Type", EXPOSITION_CONTENT_TYPE);
    evhttp_add_header(headers, "Connection", "close");
    evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

/* The oldest makes way for the newest. */
static struct bufferevent *on_connection(struct event_base *base, void *argument)
{
    struct exporter *exporter = argument;
    struct connection *own =
        &exporter->connections[exporter->connection_count++ % MOST_CONNECTIONS];
    hang_up(own);
    *own = (struct connection){need(bufferevent_socket_new(base, -1, 0)),
                               time_steady_us() + CONNECTION_US};
    bufferevent_incref(own->stream);
    bufferevent_setwatermark(own->stream, EV_READ, 0, (size_t)2 * MOST_HEADER_BYTES);
    return own->stream;
}

static const char *listen_at(struct exporter *exporter, struct evhttp *http,
                             struct exporter_place place)
{
    errno = 0;
    struct evhttp_bound_socket *bound =
        evhttp_bind_socket_with_handle(http, place.host, place.port);
    if (!bound)
        return format("cannot listen on %s, port %u: %s", place.host, place.port,
                      errno == EADDRINUSE || errno == EACCES ? strerror(errno)
                                                             : "this machine has no such address");
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(http, MOST_HEADER_BYTES);
    evhttp_set_max_body_size(http, 0);
    evhttp_set_bevcb(http, on_connection, exporter);
    evhttp_set_gencb(http, on_request, exporter);

    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char port[NI_MAXSERV] = "";
    if (!getsockname(evhttp_bound_socket_get_fd(bound), (struct sockaddr *)&address, &size))
        getnameinfo((struct sockaddr *)&address, size, NULL, 0, port, sizeof port, NI_NUMERICSERV);
    warn(strchr(place.host, ':') ? "serving http://[%s]:%s/metrics"
                                 : "serving http://%s:%s/metrics",
         place.host, port);
    return NULL;
}

static const char *begin_file(struct exporter *exporter)
{
    struct stat status;
    if (!stat(exporter->file, &status) && !S_ISREG(status.st_mode))
        return format("cannot replace %s: it is not a regular file", exporter->file);
    /* node_exporter reads only names that end in .prom. */
    snprintf(exporter->temporary, sizeof exporter->temporary, "%s.%d.tmp", exporter->file,
             getpid());
    refresh(exporter);
    int error = replace_file(exporter, exporter->readings);
    return error ? format("cannot write %s: %s", exporter->file, strerror(error)) : NULL;
}

/* Nothing will follow the launch from now on, and the file must not say otherwise. */
static void end_file(const struct exporter *exporter)
{
    struct readings *last = keep_zeroed(1, sizeof *last);
    *last = *exporter->readings;
    last->is_tracing = false;
    replace_file(exporter, last);
}

static void stay_silent(int severity, const char *message)
{
    (void)severity, (void)message;
}

const char *exporter_run(struct follower *follower, struct exporter_place place)
{
    struct exporter exporter = {follower, .file = place.file, .base = need(event_base_new())};
    struct evhttp *http = need(evhttp_new(exporter.base));
    struct event *events[] = {
        need(event_new(exporter.base, -1, EV_PERSIST, on_tick, &exporter)),
        need(evsignal_new(exporter.base, SIGTERM, on_signal, exporter.base)),
        need(evsignal_new(exporter.base, SIGINT, on_signal, exporter.base)),
    };
    event_set_log_callback(stay_silent);
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT(events); i++)
        event_add(events[i], i ? NULL : &(struct timeval){.tv_sec = 1});
    const char *trouble = place.file ? begin_file(&exporter) : listen_at(&exporter, http, place);
    if (!trouble)
        event_base_dispatch(exporter.base);
    if (!trouble && place.file)
        end_file(&exporter);

    evhttp_free(http);
    for (size_t i = 0; i < MOST_CONNECTIONS; i++)
        hang_up(&exporter.connections[i]);
    for (size_t i = 0; i < COUNT(events); i++)
        event_free(events[i]);
    event_base_free(exporter.base);
    return trouble;
}
