/* Hugging Face transformers, which has no flags. */
#include "analyzer/engines/engine.h"

const struct engine engine_transformers = {
    .name = "transformers",
    .files = "*/transformers/*.py",
    .package = "transformers",
};
