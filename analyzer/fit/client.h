/* Talks HTTP to the simulated server, on loopback. */
#pragma once

#include <stdint.h>

struct client {
    uint16_t port;
    const char *key;
};

struct reply {
    int status; /* 0 if none came */
    const char *body;
};

/* Picks a free port, and makes up a key. The port is 0 if there is no loopback. */
struct client client_new(void);

/* With a NULL `body`, it is a GET. Gives up early if the simulation ends. */
struct reply client_ask(const struct client *client, const char *path, const char *body,
                        unsigned timeout_s);
