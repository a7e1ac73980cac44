/* What a maintainer asks first: the command aside, every version, GPU, neighbour and setting. */
#pragma once

#include "analyzer/report/postmortem.h"

struct fact {
    const char *title;
    text_list values;
};
typedef LIST(struct fact) fact_list;

fact_list facts_of(const struct postmortem *report);
