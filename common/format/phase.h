/* The two labels of an allocation: its phase (who owns the bytes) and its stage (what the engine
 * was doing). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* X(enumerator, name in JSON and rules, title in a report) */
#define PHASES(X)                                                           \
    X(PHASE_UNKNOWN, "unknown", "Unknown")                                  \
    X(PHASE_VISION_WEIGHTS, "vision_weights", "Vision weights")             \
    X(PHASE_LLM_WEIGHTS, "llm_weights", "LLM weights")                      \
    X(PHASE_WEIGHTS, "weights", "Weights")                                  \
    X(PHASE_KV_CACHE, "kv_cache", "KV cache")                               \
    X(PHASE_VISION_ACTIVATIONS, "vision_activations", "Vision activations") \
    X(PHASE_LLM_ACTIVATIONS, "llm_activations", "LLM activations")          \
    X(PHASE_ACTIVATIONS, "activations", "Activations")                      \
    X(PHASE_CUDA_GRAPHS, "cuda_graphs", "CUDA graphs")                      \
    X(PHASE_COMMUNICATION, "communication", "Communication")                \
    X(PHASE_WORKSPACE, "workspace", "Workspace")                            \
    X(PHASE_ADAPTERS, "adapters", "Adapters")                               \
    X(PHASE_DRAFT_MODEL, "draft_model", "Draft model")                      \
    X(PHASE_AUDIO_WEIGHTS, "audio_weights", "Audio weights")                \
    X(PHASE_AUDIO_ACTIVATIONS, "audio_activations", "Audio activations")    \
    X(PHASE_GRADIENTS, "gradients", "Gradients")                            \
    X(PHASE_OPTIMIZER_STATE, "optimizer_state", "Optimiser state")

#define STAGES(X)                                              \
    X(STAGE_OTHER, "other", "")                                \
    X(STAGE_LOAD, "load", "while loading")                     \
    X(STAGE_PROFILE, "profile", "in the profile run")          \
    X(STAGE_CAPTURE, "capture", "while capturing CUDA graphs") \
    X(STAGE_WARM_UP, "warm-up", "while warming up")            \
    X(STAGE_SERVE, "serve", "while serving")

#define LABEL_ENUMERATOR(enumerator, name, title) enumerator,
enum phase {
    PHASES(LABEL_ENUMERATOR) PHASE_COUNT
};
enum stage {
    STAGES(LABEL_ENUMERATOR) STAGE_COUNT
};

struct label {
    uint8_t phase, stage;
};

extern const char *const phase_names[PHASE_COUNT], *const phase_titles[PHASE_COUNT];
extern const char *const stage_names[STAGE_COUNT], *const stage_titles[STAGE_COUNT];

/* Returns the index of `name` in a list of names such as those above, or -1. */
int name_index(const char *const *names, int count, const char *name);

/* The phase as the end of "asked for 2 GiB ...": " of vision activations", or "" if unknown. */
const char *phase_phrase(enum phase phase, char out[32]);

static inline bool stage_is_start_up(enum stage stage)
{
    return stage != STAGE_OTHER && stage != STAGE_SERVE;
}

static inline bool phase_is_weights(enum phase phase)
{
    return phase == PHASE_VISION_WEIGHTS || phase == PHASE_LLM_WEIGHTS || phase == PHASE_WEIGHTS ||
           phase == PHASE_AUDIO_WEIGHTS;
}

/* A draft model and adapters have one phase for all that is theirs. What they load is weights. */
static inline bool label_is_extra_weights(struct label label)
{
    return (label.phase == PHASE_DRAFT_MODEL || label.phase == PHASE_ADAPTERS) &&
           label.stage == STAGE_LOAD;
}

static inline bool label_is_weights(struct label label)
{
    return phase_is_weights(label.phase) || label_is_extra_weights(label);
}

static inline bool phase_is_activations(enum phase phase)
{
    return phase == PHASE_VISION_ACTIVATIONS || phase == PHASE_LLM_ACTIVATIONS ||
           phase == PHASE_ACTIVATIONS || phase == PHASE_AUDIO_ACTIVATIONS;
}
