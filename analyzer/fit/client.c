/* One connection for each request. */
#include "analyzer/fit/client.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <netinet/in.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/launcher/simulation.h"
#include "common/settings/launch.h"

enum {
    MAX_REPLY_BYTES = 1 << 20,
    KEY_DIGITS = 24,
    LOOK_US = 200 * 1000
};

struct exchange {
    struct event_base *events;
    struct reply reply;
};

struct client client_new(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool is_bound = probe >= 0 && !bind(probe, (struct sockaddr *)&address, size) &&
                    !getsockname(probe, (struct sockaddr *)&address, &size);
    if (probe >= 0)
        close(probe);
    char *key = keep_zeroed(KEY_DIGITS + 1, 1);
    launch_random_digits(key, KEY_DIGITS);
    return (struct client){is_bound ? ntohs(address.sin_port) : 0, key};
}

static void take_reply(struct evhttp_request *request, void *argument)
{
    struct exchange *exchange = argument;
    if (request && evhttp_request_get_response_code(request)) {
        struct evbuffer *body = evhttp_request_get_input_buffer(request);
        const char *text = (const char *)evbuffer_pullup(body, -1);
        exchange->reply =
            (struct reply){evhttp_request_get_response_code(request),
                           format("%.*s", (int)evbuffer_get_length(body), text ? text : "")};
    }
    event_base_loopbreak(exchange->events);
}

static void look_at_simulation(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    if (!simulation_wait(0))
        event_base_loopbreak(argument);
}

struct reply client_ask(const struct client *client, const char *path, const char *body,
                        unsigned timeout_s)
{
    struct exchange exchange = {need(event_base_new()), {0, ""}};
    struct evhttp_connection *connection =
        need(evhttp_connection_base_new(exchange.events, NULL, "127.0.0.1", client->port));
    evhttp_connection_set_timeout(connection, (int)timeout_s);
    evhttp_connection_set_max_body_size(connection, MAX_REPLY_BYTES);
    struct evhttp_request *request = need(evhttp_request_new(take_reply, &exchange));
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Host", "127.0.0.1");
    evhttp_add_header(headers, "Authorization", format("Bearer %s", client->key));
    evhttp_add_header(headers, "Content-Type", "application/json");
    if (body)
        evbuffer_add(evhttp_request_get_output_buffer(request), body, strlen(body));

    struct event *look =
        need(event_new(exchange.events, -1, EV_PERSIST, look_at_simulation, exchange.events));
    event_add(look, &(struct timeval){.tv_usec = LOOK_US});
    event_base_loopexit(exchange.events, &(struct timeval){.tv_sec = timeout_s});
    sighandler_t on_pipe = signal(SIGPIPE, SIG_IGN);
    if (!evhttp_make_request(connection, request, body ? EVHTTP_REQ_POST : EVHTTP_REQ_GET, path))
        event_base_dispatch(exchange.events);
    signal(SIGPIPE, on_pipe);
    event_free(look);
    evhttp_connection_free(connection);
    event_base_free(exchange.events);
    return exchange.reply;
}
