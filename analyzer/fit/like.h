/* Takes the card, the neighbours and the failing input from the report of a real run. */
#pragma once

#include "analyzer/fit/question.h"
#include "analyzer/report/postmortem.h"

/* Fills in what the question does not have yet. Returns NULL, or why it cannot. */
const char *like_fill(struct question *question, const struct postmortem *report);
