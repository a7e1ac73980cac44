/* The settings that a launch asked for, read as its engine reads them. */
#pragma once

#include "analyzer/replay/replay.h"
#include "common/engines/command.h"

/* A value has one form, however it was typed: 8k is "8000", dotted keys are one JSON object, and a
 * switch that is on is "". One that is off has no request. */
struct setting_request {
    const struct engine_setting *known;
    const char *value;
    const char *where; /* "on the command line", and the like */
};
typedef LIST(struct setting_request) request_list;

/* From the variables, the file of settings and the words of `line`; the later of these prevails. */
request_list requests_read(const struct replay *replay, const struct engine *engine,
                           struct command_words line);
