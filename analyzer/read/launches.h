/* Finds the traces that the user's paths name, and groups them by launch. */
#pragma once

#include "analyzer/base/amounts.h"
#include "analyzer/base/list.h"
#include "analyzer/read/trace.h"
#include "common/settings/launch.h"

struct launch_files {
    const char *id; /* cleaned */
    uint64_t start_us;
    LIST(struct trace) traces; /* oldest first */
    bool has_status;
    struct launch_status status; /* from a root that has no trace */
    text_list unreadable;        /* a sentence for each file that is, by its name, part of it */
    text_list notes;
    const char *rules_text; /* NULL, or valid rules that take precedence over those in the traces */
};

struct launches {
    LIST(struct launch_files) all; /* newest first */
    text_list unreadable;          /* a sentence for each file or folder that gave no trace */
};

/* Each path is a trace, a folder or an archive. A path that does not exist, or a file that is named
 * outright and is no trace, ends the command. */
struct launches launches_find(char *const *paths, size_t count);

/* Likewise, but no paths means the tracer's folder, and finding no launch ends the command. */
struct launches launches_require(char *const *paths, size_t count);

void launches_close(struct launches *launches);

/* Whether the tracer chose its id, and not the user. */
bool launch_has_made_up_id(const struct launch_files *launch);
