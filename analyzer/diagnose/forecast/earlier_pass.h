/* Carries an interrupted pass on to its end, after an earlier pass through the same code. */
#pragma once

#include "analyzer/diagnose/forecast/needs.h"

struct earlier_pass {
    const struct round *round; /* NULL if none has been where this one failed */
    double growth;             /* of the tensors since then, in the phase that failed */
    bool has_head;
};

/* `needs` ends with the failed allocation. This adds the rest, and says when each would be freed.
 */
struct earlier_pass earlier_pass_extend(const struct evidence *evidence, need_list *needs,
                                        bool is_recording);
