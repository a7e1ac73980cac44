/* Which of several launches a command is about. */
#pragma once

#include "analyzer/report/postmortem.h"

/* The launch whose id starts with `id`, or else ends the command. */
struct launch_files *choice_by_id(const struct launches *launches, const char *id);

/* Surveys that one. If `id` is NULL, it is the
 * latest that ended badly, or else the latest. */
struct launch_summary *choice_summary(const struct launches *launches, const char *id);

/* The first few ids, for a message. */
const char *choice_list_ids(const struct launches *launches);

/* The options that report, export and pack share. Each is NULL if it was not given. */
struct choice {
    const char *launch, *at, *rules_text;
    const struct model *model;
};

/* The post-mortem of what the paths and those options name. */
struct postmortem *choice_report(const struct choice *choice, char *const *paths, size_t count);
