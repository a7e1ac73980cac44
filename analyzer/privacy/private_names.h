/* Learns the home folders, user names and host names of launches, and finds them in text. */
#pragma once

#include "analyzer/replay/replay.h"

#define HOME_ALIAS "/home/USER"
#define USER_ALIAS "USER"
#define ADDRESS_ALIAS "ADDRESS"

enum name_kind {
    NAME_USER,
    NAME_HOME,
    NAME_HOST,
};

struct private_name {
    size_t length; /* 0 for none */
    enum name_kind kind;
    const char *alias;
};

struct private_names;

/* Knows those of whoever runs this command. */
struct private_names *private_names_new(void);

/* Learns those that a launch states or shows. `replay` is at its end. */
void private_names_learn(struct private_names *names, const struct replay *replay,
                         const char *launch_id);

/* What a host that was learned is called: "host-1", "host-2" and so on. */
const char *private_names_host(struct private_names *names, const char *host);
size_t private_names_host_count(const struct private_names *names);

/* The longest one that starts at `at` within `text`. A public word is nobody's name. */
struct private_name private_name_at(const struct private_names *names, const char *text,
                                    const char *at);
