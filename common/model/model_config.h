/* The members of a model's JSON files that bear on memory. No other reaches a trace. */
#pragma once

#include <jansson.h>

/* Each returns a new reference, which is NULL without memory. */

/* Of a config.json, or of an image processor's settings. */
json_t *model_config_listed(json_t *config);

/* Of a safetensors header: each tensor's name, type, shape and place. */
json_t *model_config_tensors(json_t *header);
