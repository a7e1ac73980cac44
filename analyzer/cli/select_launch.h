/* Which of several launches a command is about. */
#pragma once

#include "analyzer/cli/command.h"
#include "analyzer/report/postmortem.h"

/* The launch whose id starts with `id`, or else ends the command. */
struct launch_files *select_by_id(const struct launches *launches, const char *id);

/* The summary of that one. If `id` is NULL, it is the latest that ended badly, or else the latest.
 */
struct launch_summary *select_summary(const struct launches *launches, const char *id);

/* The first few ids, for a message. */
const char *select_list_ids(const struct launches *launches);

/* The options that report, export and pack share. Each is NULL if it was not given. */
struct selection {
    const char *launch, *at, *rules_text;
    const struct model *model;
};

/* The post-mortem of what the paths and those options name. */
struct postmortem *select_report(const struct selection *selection, struct operands paths);
