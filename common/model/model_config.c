/* Copies the listed members into a new tree. */
#include "common/model/model_config.h"

#include <stdbool.h>
#include <string.h>

#include "common/base/text.h"

enum {
    MAX_NESTING = 2, /* thinker_config.text_config */
    MAX_NAME_BYTES = 64,
    MAX_LAYERS = 512
};

static const char parts[] = "text_config|llm_config|language_config|thinker_config|vision_config|"
                            "audio_config|quantization_config|size";
static const char names[] = "model_type|dtype|torch_dtype|quant_method";
static const char numbers[] =
    "num_hidden_layers|hidden_size|intermediate_size|vocab_size|max_position_embeddings|"
    "tie_word_embeddings|bits|"
    /* Attention */
    "num_attention_heads|num_key_value_heads|head_dim|kv_lora_rank|q_lora_rank|v_head_dim|"
    "qk_nope_head_dim|qk_rope_head_dim|sliding_window|use_sliding_window|sliding_window_pattern|"
    "full_attention_interval|num_kv_shared_layers|"
    /* Experts */
    "n_routed_experts|num_local_experts|num_experts|n_shared_experts|num_experts_per_tok|"
    "moe_intermediate_size|first_k_dense_replace|"
    /* Images, video and audio */
    "depth|embed_dim|num_heads|image_size|patch_size|temporal_patch_size|spatial_merge_size|"
    "merge_size|min_pixels|max_pixels|shortest_edge|longest_edge|width|height|d_model|"
    "encoder_layers|num_mel_bins";
static const char layer_kinds[] = "full_attention|sliding_attention|chunked_attention|"
                                  "linear_attention|attention|mamba|conv";

static json_t *number_of(json_t *value)
{
    double number = json_number_value(value);
    bool is_whole = number > -0x1p53 && number < 0x1p53 && number == (double)(json_int_t)number;
    return json_is_real(value) && is_whole ? json_integer((json_int_t)number) : json_incref(value);
}

static json_t *kinds_of(const json_t *layers)
{
    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const char *kind = json_string_value(json_array_get(layers, i));
        json_array_append_new(kept,
                              json_string(kind && text_matches(layer_kinds, kind) ? kind : ""));
    }
    return kept;
}

static json_t *listed(json_t *object, int depth) // NOLINT(misc-no-recursion): bounded
{
    json_t *kept = json_object();
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at), *copy = NULL;
        if (json_is_object(value) && depth < MAX_NESTING && text_matches(parts, key))
            copy = listed(value, depth + 1);
        else if ((json_is_number(value) || json_is_boolean(value)) && text_matches(numbers, key))
            copy = number_of(value);
        else if (json_is_string(value) && json_string_length(value) <= MAX_NAME_BYTES &&
                 text_matches(names, key))
            copy = json_string(json_string_value(value));
        else if (json_is_array(value) && json_array_size(value) <= MAX_LAYERS &&
                 !strcmp(key, "layer_types"))
            copy = kinds_of(value);
        if (copy)
            json_object_set_new(kept, key, copy);
    }
    return kept;
}

json_t *model_config_listed(json_t *config)
{
    return listed(config, 0);
}

static bool has_only_integers(const json_t *array)
{
    size_t count = 0;
    while (json_is_integer(json_array_get(array, count)))
        count++;
    return json_is_array(array) && count == json_array_size(array);
}

json_t *model_config_tensors(json_t *header)
{
    json_t *kept = json_object();
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at)) {
        json_t *entry = json_object_iter_value(at), *type = json_object_get(entry, "dtype");
        json_t *shape = json_object_get(entry, "shape");
        json_t *offsets = json_object_get(entry, "data_offsets");
        if (json_is_string(type) && has_only_integers(offsets))
            json_object_set_new(kept, json_object_iter_key(at),
                                json_pack("{sO sO* sO}", "dtype", type, "shape",
                                          has_only_integers(shape) ? shape : NULL, "data_offsets",
                                          offsets));
    }
    return kept;
}
