/* Records the tensor names and shapes of a checkpoint that is being loaded.
 *
 * transformers copies weights to the GPU from frames that do not say which tower they belong to.
 * It has the safetensors file mapped at the time, and the analyzer can match the sizes. */
#pragma once

#include <stdint.h>

/* Call before recording a tensor of weights, with its stack and none of our locks held. */
void safetensors_header_look(uint32_t stack);

/* Each has a budget of its own: a checkpoint is often opened just after a load has spent another.
 */
enum glance {
    GLANCE_AT_NEW_LINE,
    GLANCE_AT_LOAD,
    GLANCE_AT_FAILURE,
    GLANCE_COUNT
};

/* Likewise, where a stack might be loading weights. */
void safetensors_header_glance(enum glance reason);
