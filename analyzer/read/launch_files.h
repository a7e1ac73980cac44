/* The traces of one launch, and what else is known of it before a replay. */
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
    bool is_read_whole;     /* no stretch of it is skipped */
    bool is_loaded;
};

static inline bool launch_is_running(const struct launch_files *launch)
{
    FOR_EACH (trace, launch->traces)
        if (trace->is_running)
            return true;
    return false;
}
