/* Gathers the traces and the launches' statuses that paths lead to, in folders and in archives. */
#pragma once

#include "analyzer/base/list.h"
#include "analyzer/read/trace.h"
#include "common/settings/launch.h"

/* Starts zeroed. Each text is a sentence. */
struct search {
    LIST(struct trace) traces; /* of most, only the header is read */
    LIST(struct launch_status) statuses;
    text_list unreadable; /* files and folders that gave nothing */
    text_list losses;     /* that any launch may have suffered */
    const char *hint;     /* NULL, or where traces may be that were not looked for */
    const char *error;    /* NULL, or why the result cannot be used */

    text_list status_folders; /* private */
};

/* Takes a trace, an archive, or a folder and those below it. A path that does not exist, or a file
 * that is neither, is an error. */
void search_path(struct search *search, const char *path);

/* Takes only what a tracer writes: the folder's own files, whose names have `name_part`. */
void search_tracer_folder(struct search *search, const char *folder, const char *name_part);

/* The times with which those names begin, as in 20260301-040040: each once, the latest first. */
text_list search_tracer_times(const char *folder);
