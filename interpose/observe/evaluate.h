/* Works out the lines of one place, in one frame. */
#pragma once

#include "common/engines/places.h"
#include "interpose/observe/values.h"

/* Adds to the object `found` what the lines yield, if that is among `yields` (a bit for each),
 * under the key "YIELD=NAME". What it already has stays, unless that is null. A setting's value
 * becomes text, with all that its data does not list left out. */
void evaluate_place(struct heap *heap, const struct place *place, uintptr_t frame, unsigned yields,
                    json_t *found);
