/* Finds the traces that the user's paths name, and groups them by launch. */
#pragma once

#include "analyzer/read/launch_files.h"

struct launches {
    LIST(struct launch_files) all; /* newest first */
    text_list unreadable;          /* a sentence for each file or folder that gave no trace */
    const char *error;             /* NULL, or why there is no launch to give */
};

/* Each path is a trace, a folder or an archive; with none, it is the tracer's folder. Reads only
 * headers, so a launch must be loaded before it is replayed. */
struct launches launches_scan(char *const *paths, size_t count);

/* Likewise, for what the tracer itself wrote in a folder. These go by the files' names, and open
 * hardly any others. The first gives a launch and those within it; the second may give NULL. */
struct launches launches_scan_for_id(const char *folder, const char *id);
struct launch_files *launches_scan_for_latest_ended(const char *folder);

/* Tells a launch of a status that the scan did not find. */
void launch_add_status(struct launch_files *launch, const struct launch_status *status);

/* Makes a launch ready to be replayed, and returns it. It changes nothing but *launch, so a copy
 * can be loaded, and the memory for that given back. */
struct launch_files *launch_load(struct launch_files *launch);

/* Scans, and loads them all. */
struct launches launches_find(char *const *paths, size_t count);

void launches_close(struct launches *launches);

/* Whether the tracer chose its id, and not the user. */
bool launch_has_made_up_id(const struct launch_files *launch);
