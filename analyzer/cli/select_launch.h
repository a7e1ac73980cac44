/* Which of several launches a command is about. Where there is none, the command ends. */
#pragma once

#include "analyzer/cli/command.h"
#include "analyzer/report/postmortem.h"

/* Those that the paths hold, not yet loaded. */
struct launches select_launches(struct operands paths);

/* Says which files gave no trace, but for those of a launch whose notes will. That may be NULL. */
void select_warn_of_skipped(const struct launches *launches, const struct launch_files *shown);

/* Loads the launch whose id starts with `id`. */
struct launch_files *select_by_id(const struct launches *launches, const char *id);

/* The first few ids, for a message. */
const char *select_list_ids(const struct launches *launches);

/* The options that report, export and pack share. Each is NULL if it was not given. */
struct selection {
    const char *launch, *rules_text;
    bool keeps_names; /* of users and hosts, and addresses and folders */
    bool reads_whole; /* it replays every event */
    struct postmortem_request request;
};

/* The row of --keep-names. */
#define OPTION_KEEP_NAMES(variable)                                                              \
    {                                                                                            \
        "keep-names", NULL,                                                                      \
            "leave user names, host names, addresses and folders in a format that is meant for " \
            "sharing",                                                                           \
            .is_set = &(variable)                                                                \
    }

/* The post-mortem of what the paths and those options name. */
struct postmortem *select_report(const struct selection *selection, struct operands paths);

/* Whether a word is no path, but the start of the id of a launch in the tracer's folder. */
bool select_is_id(const char *word);
