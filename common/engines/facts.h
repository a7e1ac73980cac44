/* What an engine has worked out for itself, in words that hold for any engine. The tracer reads
 * these from the engine's objects, and the analyzer asks for them. Sizes are of one GPU. */
#pragma once

/* X(enumerator, name in the data and in a trace) */
#define FACTS(X)                                                                               \
    X(FACT_REQUEST_CACHE_BYTES, "request-cache-bytes") /* that one longest request needs */    \
    X(FACT_AVAILABLE_BYTES, "available-bytes")         /* for the KV cache; may be negative */ \
    X(FACT_FITTING_TOKENS, "fitting-tokens") /* the longest context that it says would fit */  \
    X(FACT_CACHE_BYTES, "cache-bytes")       /* of the KV cache that it settled on */          \
    X(FACT_CACHE_TOKENS, "cache-tokens")                                                       \
    X(FACT_CACHE_BLOCKS, "cache-blocks")                                                       \
    X(FACT_BLOCK_TOKENS, "block-tokens")                                                       \
    X(FACT_CACHE_GROWS, "cache-grows")   /* 1 if it is sized last, from what warm-up leaves */ \
    X(FACT_STATE_BLOCKS, "state-blocks") /* of a recurrent model; each sequence needs one */   \
    X(FACT_BUDGET_BYTES, "budget-bytes") /* all that it means to take */                       \
    X(FACT_START_FREE_BYTES, "start-free-bytes")                                               \
    X(FACT_WEIGHTS_BYTES, "weights-bytes")                                                     \
    X(FACT_ACTIVATION_BYTES, "activation-bytes") /* the peak that it allows for */             \
    X(FACT_CHUNKS_PREFILL, "chunks-prefill")     /* 0 if one step must hold a whole prompt */  \
    X(FACT_ENCODER_TOKENS, "encoder-tokens")     /* that the encoders may make in one step */  \
    X(FACT_IMAGE_TOKENS, "image-tokens")         /* of the largest that the limits allow */    \
    X(FACT_VIDEO_TOKENS, "video-tokens")                                                       \
    X(FACT_AUDIO_TOKENS, "audio-tokens")                                                       \
    X(FACT_IMAGE_PIXELS, "image-pixels") /* likewise */                                        \
    X(FACT_PATCH_SIDE, "patch-side")     /* in pixels, if an image's tokens follow its size */ \
    X(FACT_MERGE_SIDE, "merge-side")     /* of the square of patches that makes one token */   \
    X(FACT_DRAFT_TOKENS, "draft-tokens") /* that it speculates on */                           \
    X(FACT_HAS_DRAFT_MODEL, "has-draft-model")                                                 \
    X(FACT_HAS_KV_CONNECTOR, "has-kv-connector")                                               \
    X(FACT_IS_STARTING, "is-starting") /* or has been: it has a start-up to get through */     \
    X(FACT_IS_READY, "is-ready")       /* it got through its start-up */

/* Why an engine will not start, though no allocation has failed. A trace has the numbers. */
#define REFUSALS(X)                                                                            \
    X(REFUSAL_NONE, "none")                                                                    \
    X(REFUSAL_FREE_MEMORY, "free-memory")   /* less is free than its budget */                 \
    X(REFUSAL_NO_CACHE, "no-cache")         /* nothing is left for the KV cache */             \
    X(REFUSAL_CONTEXT, "context")           /* the cache would not hold one longest request */ \
    X(REFUSAL_STATE_BLOCKS, "state-blocks") /* there are fewer than sequences */

#define FACT_ENUMERATOR(enumerator, name) enumerator,
enum engine_fact {
    FACTS(FACT_ENUMERATOR) FACT_COUNT
};
enum refusal {
    REFUSALS(FACT_ENUMERATOR) REFUSAL_COUNT
};
extern const char *const fact_names[], *const refusal_names[];
