/* Records the tensor names and shapes of a checkpoint that is being loaded.
 *
 * transformers copies weights to the GPU from frames that do not say which tower they belong to.
 * It has the safetensors file mapped at the time, and the analyzer can match the sizes. */
#pragma once

#include <stdint.h>

/* Call before recording a tensor of weights, with its stack and none of our locks held. */
void safetensors_header_look(uint32_t stack);

/* Likewise, where a stack might be loading weights. */
void safetensors_header_glance(void);
