/* The size and shape of the model, as far as its files told. A figure that is not known is 0. */
#pragma once

#include <stdbool.h>

#include "analyzer/base/amounts.h"
#include "analyzer/base/list.h"

struct model {
    const char *path, *type; /* "" if unknown */
    uint64_t weight_bytes;   /* as stored, with the projector's */
    uint64_t projector_bytes;
    bool is_estimate; /* the size is worked out from the shapes */
    bool is_quantized;
    uint64_t element_bytes;
    uint64_t layers, heads, kv_heads, width, vocabulary, max_tokens;
    uint64_t table_bytes;         /* of the embeddings and the head, at 16 bits */
    bool has_states, has_windows; /* some layers are recurrent, or see only the latest tokens */
    uint64_t kv_token_bytes;      /* at 16 bits, over all ranks */
    uint64_t vision_heads, patch_pixels, patches_a_token, max_pixels;
};

/* `facts` are as in a trace: "model.KEY=VALUE" and "projector.KEY=VALUE", among others. */
struct model model_from_facts(text_list facts);

/* Reads a folder, a GGUF file or a cached hub id, and returns whether it was one. */
bool model_from_path(const char *path, struct model *model);
