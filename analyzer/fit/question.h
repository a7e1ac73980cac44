/* What the user asks of `vlmtrace fit`. */
#pragma once

#include "analyzer/fit/cards.h"
#include "analyzer/measure/pass_input.h"
#include "common/engines/engine.h"

enum {
    MAX_SIMULATED_GPUS = 8
};

struct fit_gpu {
    uint64_t total_bytes;
    uint64_t others_bytes; /* that other processes hold */
    bool are_others_late;  /* they come once the engine has started */
};

typedef LIST(struct pass_input) input_list;

struct question {
    struct card card;
    LIST(struct fit_gpu) gpus;
    text_list command, variables;
    const struct engine *server; /* NULL if the command is no known server */
    input_list inputs;           /* `frames` is of one item, and `tokens` counts a text's words */
    enum input_kind largest;     /* to look for, or INPUT_UNKNOWN */
    const char *doubt;           /* why even a run that succeeds settles nothing; or NULL */
    const char *folder;          /* that exists, for a folder of each run */
    unsigned timeout_s;          /* of a start, and of each request */
    bool hides_names;
    const struct extras_wanted *extras;
};
