/* Understands config.json and GGUF's keys. */
#include "analyzer/engines/model_shape.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/error.h"
#include "common/base/text.h"
#include "common/format/record.h"
#include "common/model/document.h"
#include "common/model/model_files.h"

/* Keeps products of a few of a stranger's numbers finite. */
enum {
    MAX_DIMENSION = 1 << 27
};

static uint64_t bounded(double bytes)
{
    return bytes > 0 && bytes < (double)RECORD_MAX_BYTES ? (uint64_t)bytes : 0;
}

/* The first of the '|'-separated keys that holds a count. */
static double count_in(const json_t *object, const char *keys)
{
    for (size_t length; *keys; keys += length + (keys[length] != '\0')) {
        length = strcspn(keys, "|");
        double value = json_number_value(json_object_getn(object, keys, length));
        if (value >= 1 && value <= MAX_DIMENSION)
            return value;
    }
    return 0;
}

static double either(double first, double second)
{
    return first > 0 ? first : second;
}

static const char *text_in(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? keep_clean(text, strlen(text)) : "";
}

static double count_table_parameters(const json_t *text)
{
    double tables = json_is_true(json_object_get(text, "tie_word_embeddings")) ? 1 : 2;
    return tables * count_in(text, "hidden_size") * count_in(text, "vocab_size");
}

/* A gated decoder, with or without experts and latent attention. */
static double count_parameters(const json_t *text, double head_size)
{
    double hidden = count_in(text, "hidden_size"), layers = count_in(text, "num_hidden_layers");
    double heads = count_in(text, "num_attention_heads"), mlp = count_in(text, "intermediate_size");
    double kv_heads = either(count_in(text, "num_key_value_heads"), heads);
    double attention = 2 * hidden * head_size * (heads + kv_heads);
    double latent = count_in(text, "kv_lora_rank"), value_size = count_in(text, "v_head_dim");
    if (latent > 0) {
        double plain = count_in(text, "qk_nope_head_dim"),
               rotary = count_in(text, "qk_rope_head_dim");
        double queries = heads * (plain + rotary), rank = count_in(text, "q_lora_rank");
        attention = (rank > 0 ? rank * (hidden + queries) : hidden * queries) +
                    hidden * (latent + rotary) + latent * heads * (plain + value_size) +
                    heads * value_size * hidden;
    }
    double experts = count_in(text, "n_routed_experts|num_local_experts|num_experts");
    double dense_layers = experts > 0 ? count_in(text, "first_k_dense_replace") : layers;
    double expert_width = (experts + count_in(text, "n_shared_experts")) *
                          either(count_in(text, "moe_intermediate_size"), mlp);

    /* A config may leave out what has a default in its model's class. */
    if ((mlp <= 0 && expert_width <= 0) || heads <= 0 || count_table_parameters(text) <= 0)
        return 0;
    return layers * attention +
           3 * hidden * (dense_layers * mlp + (layers - dense_layers) * expert_width) +
           count_table_parameters(text);
}

/* A model that also speaks has the rest of itself in a part of its own. */
static const json_t *part_of(const json_t *root, const char *name)
{
    const json_t *part = json_object_get(json_object_get(root, "thinker_config"), name);
    part = part ? part : json_object_get(root, name);
    return json_is_object(part) ? part : NULL;
}

/* A recurrent layer keeps a state of one size, and nothing for each token. */
static double count_caching_layers(const json_t *text)
{
    const json_t *kinds = json_object_get(text, "layer_types");
    double layers = count_in(text, "num_hidden_layers");
    if (!kinds)
        return floor(layers / either(count_in(text, "full_attention_interval"), 1));
    double caching = layers;
    for (size_t i = 0; i < json_array_size(kinds) && (double)i < layers; i++) {
        const char *kind = json_string_value(json_array_get(kinds, i));
        caching -= kind && text_matches("linear_attention|mamba|conv", kind);
    }
    return caching;
}

static void read_size(struct model *model, const json_t *root, const json_t *text, double head_size)
{
    const json_t *quantization = json_object_get(root, "quantization_config");
    const json_t *vision = part_of(root, "vision_config");
    const char *type = format("%s%s%s%s", text_in(root, "dtype"), text_in(root, "torch_dtype"),
                              text_in(text, "dtype"), text_in(text, "torch_dtype"));
    model->is_quantized = json_is_object(quantization);
    model->element_bytes = strstr(type, "16") ? 2 : strstr(type, "32") ? 4 : 0;

    double width = !model->is_quantized ? (double)model->element_bytes
                   : !strcmp(text_in(quantization, "quant_method"), "fp8")
                       ? 1
                       : count_in(quantization, "bits") / 8;
    double vision_hidden = count_in(vision, "embed_dim|hidden_size"),
           parameters = count_parameters(text, head_size);
    if (model->weight_bytes || parameters <= 0)
        return;
    parameters += 12 * vision_hidden * vision_hidden * count_in(vision, "depth|num_hidden_layers");
    model->weight_bytes = bounded(parameters * width);
    model->is_estimate = true;
}

static void read_config(struct model *model, const json_t *root)
{
    static const char *const nests[] = {"text_config", "llm_config", "language_config"};
    const json_t *text = root, *vision = part_of(root, "vision_config");
    for (size_t i = 0; i < COUNT(nests); i++)
        if (part_of(root, nests[i]))
            text = part_of(root, nests[i]);

    double heads = count_in(text, "num_attention_heads"),
           layers = count_in(text, "num_hidden_layers");
    double kv_heads = either(count_in(text, "num_key_value_heads"), heads);
    double head_size =
        either(count_in(text, "head_dim"), heads > 0 ? count_in(text, "hidden_size") / heads : 0);
    double latent = count_in(text, "kv_lora_rank"), merge = count_in(vision, "spatial_merge_size");
    double patch = count_in(vision, "patch_size");
    model->type = text_in(root, "model_type");
    model->layers = (uint64_t)layers;
    model->heads = (uint64_t)heads;
    model->kv_heads = latent > 0 ? 1 : (uint64_t)kv_heads;
    model->vocabulary = (uint64_t)count_in(text, "vocab_size");
    model->max_tokens = (uint64_t)count_in(text, "max_position_embeddings");
    model->width = (uint64_t)count_in(text, "hidden_size");
    model->table_bytes = bounded(2 * count_table_parameters(text));
    model->has_states = count_caching_layers(text) < layers;
    model->has_windows = count_in(text, "sliding_window") > 0 &&
                         !json_is_false(json_object_get(text, "use_sliding_window"));
    model->kv_token_bytes = bounded(
        2 * count_caching_layers(text) *
        (latent > 0 ? latent + count_in(text, "qk_rope_head_dim") : 2 * kv_heads * head_size));
    model->vision_heads = (uint64_t)count_in(vision, "num_heads|num_attention_heads");
    model->patch_pixels = bounded(patch * patch);
    model->patches_a_token = bounded(merge * merge);
    read_size(model, root, text, head_size);
}

/* What follows the match of `key`, a pattern, in the last such fact; or "". */
static const char *fact(text_list facts, const char *key)
{
    const char *value = "", *pattern = format("%s=*", key);
    FOR_EACH (entry, facts)
        if (text_matches(pattern, *entry))
            value =
                text_matches("*.gguf=*", key) ? strrchr(*entry, '=') + 1 : strchr(*entry, '=') + 1;
    return value;
}

static double count_of(text_list facts, const char *key)
{
    uint64_t value = strtoull(fact(facts, key), NULL, 10);
    return value <= MAX_DIMENSION ? (double)value : 0;
}

static void read_gguf(struct model *model, text_list facts)
{
    double layers = count_of(facts, "model.gguf=*.block_count");
    double heads = count_of(facts, "model.gguf=*.attention.head_count");
    double kv_heads = either(count_of(facts, "model.gguf=*.attention.head_count_kv"), heads);
    double hidden = count_of(facts, "model.gguf=*.embedding_length");
    double head_size = either(count_of(facts, "model.gguf=*.attention.key_length"),
                              heads > 0 ? hidden / heads : 0);
    double patch = count_of(facts, "projector.gguf=clip.vision.patch_size");
    model->layers = (uint64_t)layers;
    model->heads = (uint64_t)heads;
    model->width = (uint64_t)hidden;
    model->kv_heads = (uint64_t)kv_heads;
    model->vocabulary = (uint64_t)count_of(facts, "model.gguf=tokenizer.ggml.tokens");
    model->max_tokens = (uint64_t)count_of(facts, "model.gguf=*.context_length");
    model->kv_token_bytes = bounded(4 * layers * kv_heads * head_size);
    model->vision_heads =
        (uint64_t)count_of(facts, "projector.gguf=clip.vision.attention.head_count");
    model->patch_pixels = bounded(patch * patch);
    /* These take an image at its own size. Most others scale it to one. */
    model->patches_a_token =
        patch > 0 && count_of(facts, "model.gguf=qwen*vl*.block_count") > 0 ? 4 : 0;
    model->is_quantized = count_of(facts, "model.gguf=general.file_type") > 1;
}

static json_t *json_of(text_list facts, const char *key)
{
    struct document_trouble unused;
    char *text = keep(strdup(fact(facts, key)));
    return document_parse_json(text, strlen(text), &unused);
}

struct model model_from_facts(text_list facts)
{
    struct model model = {.path = fact(facts, "model.path"),
                          .type = "",
                          .weight_bytes = bounded(strtod(fact(facts, "model.bytes"), NULL)),
                          .projector_bytes = bounded(strtod(fact(facts, "projector.bytes"), NULL))};
    json_t *config = json_of(facts, "model.config");
    json_t *preprocessor = json_of(facts, "model.preprocessor");
    if (config)
        read_config(&model, config);
    else
        read_gguf(&model, facts);
    model.max_pixels =
        (uint64_t)either(count_in(preprocessor, "max_pixels"),
                         count_in(json_object_get(preprocessor, "size"), "longest_edge"));
    model.weight_bytes += model.weight_bytes ? model.projector_bytes : 0;
    json_decref(config);
    json_decref(preprocessor);
    return model;
}

static void gather(void *facts, const char *key, const char *value)
{
    if (!strcmp(key, MODEL_NOTE))
        warn("%s", value);
    else
        *LIST_ADD(*(text_list *)facts) =
            format("model.%s=%s", key, keep_clean(value, strlen(value)));
}

bool model_from_path(const char *path, struct model *model)
{
    text_list facts = {0};
    char *hub = model_files_hub();
    bool is_found = model_files_read(path, hub, gather, &facts);
    free(hub);
    *model = model_from_facts(facts);
    return is_found;
}
