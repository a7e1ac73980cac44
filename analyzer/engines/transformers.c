/* Hugging Face transformers, which has no flags. */
#include "analyzer/diagnose/advice.h"

static bool advise(struct advice *advice)
{
    bool is_new = version_is_from(advice->evidence->setup->version, 4, 56);
    switch (advice->remedy) {
    case HALF_WIDTH:
        return ADVISE(advice, "from_pretrained(..., %s=torch.bfloat16) halves the weights",
                      is_new ? "dtype" : "torch_dtype");
    case USE_GPUS:
    case SPREAD_LAYERS:
        return ADVISE(advice,
                      "from_pretrained(..., device_map=\"auto\") spreads the layers over the GPUs");
    case OFFLOAD_WEIGHTS:
        return ADVISE(
            advice,
            "from_pretrained(..., device_map=\"auto\", max_memory={0: \"%lluGiB\", "
            "\"cpu\": ...}) keeps the other layers on the CPU, which is much slower",
            (unsigned long long)(evidence_capacity_bytes(advice->evidence) / 10 * 8 / GIB));
    case FLASH_ATTENTION:
        return ADVISE(advice, "from_pretrained(..., attn_implementation=\"flash_attention_2\") "
                              "never builds the matrix");
    case SMALLER_IMAGES: /* most processors scale every image to one size */
        return text_matches("qwen*", advice->evidence->model->type) &&
               ADVISE(advice,
                      "AutoProcessor.from_pretrained(..., max_pixels=N), a resize or fewer images: "
                      "about %.0f%% "
                      "of this input's pixels would fit",
                      100 * advice->amount);
    case LAST_LOGITS:
        return ADVISE(
            advice,
            "model(..., logits_to_keep=1), as generate() does, computes only the last position");
    default:
        return false;
    }
}

const struct engine engine_transformers = {
    .name = "transformers",
    .files = "*/transformers/*.py",
    .package = "transformers",
    .advise = advise,
};
