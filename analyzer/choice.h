/* Which of several launches a command is about. */
#pragma once

#include "analyzer/survey.h"

/* Surveys the launch whose id starts with `id`, or ends the command. If `id` is NULL, it is the
 * latest that ended badly, or else the latest. */
struct survey *choice_survey(const struct launches *launches, const char *id,
                             const char *rules_text);

/* The first few ids, for a message. */
const char *choice_list_ids(const struct launches *launches);
