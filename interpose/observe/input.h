/* Turns what a look found of a pass's input into records: one for its media, one for its text. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* `found` may be NULL. Text and the ids of requests are recorded only if the pass has failed. */
void input_record(const json_t *found, bool has_failed);
