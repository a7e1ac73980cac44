/* All that is known of each engine, as read from the folders here. README.md has their format.
 * The tracer and the analyzer share it. It never changes, and any thread may read it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What a setting does, in words that hold for any engine. X(enumerator, name in the data) */
#define ROLES(X)                                                                                   \
    X(ROLE_MODEL, "model")                                                                         \
    X(ROLE_PROJECTOR, "projector")             /* the vision model, in a file of its own */        \
    X(ROLE_SETTINGS_FILE, "settings-file")     /* YAML, with the flags' names as its keys */       \
    X(ROLE_MEMORY_FRACTION, "memory-fraction") /* of the engine's fraction_base */                 \
    X(ROLE_CACHE_BYTES, "cache-bytes")         /* the size of the KV cache */                      \
    X(ROLE_CACHE_BLOCKS, "cache-blocks")       /* likewise */                                      \
    X(ROLE_CACHE_TYPE, "cache-type")                                                               \
    X(ROLE_NARROW_KEYS, "narrow-keys") /* on: the cache's keys take 8 bits */                      \
    X(ROLE_NARROW_VALUES, "narrow-values")                                                         \
    X(ROLE_CONTEXT_TOKENS, "context-tokens")                                                       \
    X(ROLE_BATCH_TOKENS, "batch-tokens")   /* that one step may take */                            \
    X(ROLE_BUFFER_TOKENS, "buffer-tokens") /* likewise, with a buffer for them made at start-up */ \
    X(ROLE_SEQUENCES, "sequences")                                                                 \
    X(ROLE_NO_GRAPHS, "no-graphs")                                                                 \
    X(ROLE_FLASH_ATTENTION, "flash-attention")                                                     \
    X(ROLE_LAST_LOGITS, "last-logits")                                                             \
    X(ROLE_TENSOR_PARALLEL, "tensor-parallel")                                                     \
    X(ROLE_PIPELINE_PARALLEL, "pipeline-parallel")                                                 \
    X(ROLE_DATA_PARALLEL, "data-parallel")                                                         \
    X(ROLE_SPREAD_LAYERS, "spread-layers") /* on: over all the GPUs that there are */              \
    X(ROLE_DTYPE, "dtype")                 /* as PyTorch names it */                               \
    X(ROLE_QUANTIZATION, "quantization")                                                           \
    X(ROLE_OFFLOAD_GIB, "offload-gib")         /* of each GPU's weights, to keep on the host */    \
    X(ROLE_GPU_WEIGHTS_GIB, "gpu-weights-gib") /* the most that may go on the GPU */               \
    X(ROLE_GPU_LAYERS, "gpu-layers")           /* how many go on the GPU */                        \
    X(ROLE_SPARE_BYTES, "spare-bytes")         /* to leave free, by running layers on the CPU */   \
    X(ROLE_SPARE_MIB, "spare-mib")             /* likewise, with the vision model in it */         \
    X(ROLE_LAYER_SPLIT, "layer-split")         /* each GPU's share, with commas between */         \
    X(ROLE_MAX_PIXELS, "max-pixels")           /* of one image */                                  \
    X(ROLE_IMAGE_TOKENS, "image-tokens")       /* likewise */                                      \
    X(ROLE_IMAGE_BATCH, "image-batch")         /* how many are encoded at once */                  \
    X(ROLE_VIDEO_LIMIT, "video-limit")         /* how many a prompt may have */                    \
    X(ROLE_TEXT_ONLY, "text-only")             /* on: no tower is loaded or run */                 \
    X(ROLE_SKIP_VISION_PROFILE, "skip-vision-profile")                                             \
    X(ROLE_VISION_ON_CPU, "vision-on-cpu")                                                         \
    X(ROLE_PREPROCESS_ON_CPU, "preprocess-on-cpu")                                                 \
    X(ROLE_NO_PINNED_MEMORY, "no-pinned-memory")                                                   \
    X(ROLE_EXPANDABLE_SEGMENTS, "expandable-segments") /* PyTorch's, which a setting may forbid */

/* The ways in which engines differ. */
#define TRAITS(X)                                                                               \
    X(TRAIT_NEVER_TRAINS, "never-trains")                                                       \
    X(TRAIT_TAKES_ABBREVIATIONS, "takes-abbreviations") /* of its flags, as argparse does */    \
    X(TRAIT_IGNORES_UNITS, "ignores-units")             /* it reads 32k as 32 */                \
    X(TRAIT_CACHE_HOLDS_CONTEXT, "cache-holds-context") /* or else the engine will not start */ \
    X(TRAIT_PROFILES_LARGEST_IMAGE, "profiles-largest-image") /* that its limits allow */

/* What a memory fraction is a share of. The last is for the KV cache alone. */
#define FRACTION_BASES(X)                            \
    X(OF_TOTAL, "total")                             \
    X(OF_FREE_BEFORE_WEIGHTS, "free-before-weights") \
    X(OF_FREE_AFTER_WEIGHTS, "free-after-weights")

#define VALUE_TYPES(X)                                                                 \
    X(VALUE_SWITCH, "switch") /* there is none */                                      \
    X(VALUE_NUMBER, "number") /* or one of the setting's words */                      \
    X(VALUE_WORD, "word")     /* one of them */                                        \
    X(VALUE_LIST, "list")     /* of numbers and those words */                         \
    X(VALUE_JSON, "json")     /* the words are the keys and the strings that matter */ \
    X(VALUE_PATH, "path")     /* the words, if any, are patterns for it */

/* An engine's lists of patterns, for text_matches. */
#define ENGINE_LISTS(X)                                                                          \
    X(LIST_PACKAGES, "packages")           /* and libraries; the first gives its version */      \
    X(LIST_FRAMES, "frames")               /* files in a stack that show it at work */           \
    X(LIST_OLD_FRAMES, "old-frames")       /* that show a version with no `recent` settings */   \
    X(LIST_HELPER_FRAMES, "helper-frames") /* FILE:FUNCTION, which tell less than callers do */  \
    X(LIST_WORKERS, "workers")             /* the titles of its processes */                     \
    X(LIST_BEFORE_RANK, "before-rank")     /* in such a title, all that comes before the rank */ \
    X(LIST_RANKLESS, "rankless")           /* titles in which that number is not the rank */     \
    X(LIST_PUBLIC, "public") /* its other packages and files, which tell nothing of the user */  \
    X(LIST_CHECKOUTS, "checkouts") /* its package and the folder above, in its source tree */    \
    X(LIST_BUILDS_ON, "builds-on") /* the folders of engines that it may use or start */         \
    X(LIST_SIZING_FUNCTIONS, "sizing-functions")   /* that ask what is free to size the cache */ \
    X(LIST_FITTING_FUNCTIONS, "fitting-functions") /* that choose how many layers fit */         \
    X(LIST_OTHER_FLAGS, "other-flags")             /* that have one dash and several letters */  \
    X(LIST_OTHER_OPTIONS, "other-options")         /* whose value may look like a flag */        \
    X(LIST_OTHER_MODELS, "other-models")           /* flags that name some other model */        \
    X(LIST_DRY_RUN_FLAGS, "dry-run-flags") /* for its server; PORT and KEY are filled in */      \
    X(LIST_DRY_RUN_DROPS, "dry-run-drops") /* flags, with a value each, that would hide it */    \
    X(LIST_DRY_RUN_VARIABLES, "dry-run-variables")                                               \
    X(LIST_WRAPPERS, "wrappers")                                                                 \
    X(LIST_LAUNCHERS, "launchers")

#define ENGINE_ENUMERATOR(enumerator, name) enumerator,
enum role {
    ROLES(ENGINE_ENUMERATOR) ROLE_COUNT
};
enum trait {
    TRAITS(ENGINE_ENUMERATOR) TRAIT_COUNT
};
enum fraction_base {
    FRACTION_BASES(ENGINE_ENUMERATOR) FRACTION_BASE_COUNT
};
enum value_type {
    VALUE_TYPES(ENGINE_ENUMERATOR) VALUE_TYPE_COUNT
};
enum engine_list {
    ENGINE_LISTS(ENGINE_ENUMERATOR) ENGINE_LIST_COUNT
};

/* Text that the data does not give is NULL. Several words have '|' between them. */
struct engine_setting {
    struct engine_setting *next;
    const char *names; /* its flags and variables, or else its keyword; the first is shown */
    bool is_shown;     /* if not, the names are separate settings that a trace only keeps */
    bool is_telltale;  /* a command with this flag takes the engine's others too */
    bool is_recent;
    enum value_type type;
    const char *words, *default_value;
    const char *off;        /* its own words for a role that is off */
    const char *opposites;  /* of a switch: the flags and variables that say the reverse */
    uint64_t least_default; /* where the default depends on the GPU; or 0 */
    uint64_t roles, overrides, forbids, needs; /* a bit for each role */
    uint64_t affects;                          /* a bit for each phase */

    /* How a change is written. */
    const char *keyword, *call; /* in Python; in a call, VALUE stands for the value */
    const char *on;             /* the value that turns its role on */
    const char *with;           /* a second flag and its value, which turning it on takes too */
    const char *key;            /* of its JSON, which has the role */
    const char *pairs_before;   /* the version before which it took key=value, not JSON */
    const char *note;

    const char *since, *models; /* the first version, and the types of model, that have it */
};

enum {
    MAX_SUBCOMMAND_WORDS = 3
};

struct engine_command {
    struct engine_command *next;
    const char *program; /* a pattern for a program, a script or a module */
    const char *subcommand[MAX_SUBCOMMAND_WORDS + 1];
    bool takes_model; /* as its first argument */
    bool is_server;   /* of OpenAI's API */
};

struct engine {
    struct engine *next;
    const char *folder, *name;
    const char *python_note; /* where its keywords go */
    const char *lists[ENGINE_LIST_COUNT];
    struct engine_command *commands;
    struct engine_setting *settings;
    uint64_t traits; /* a bit for each */
    enum fraction_base fraction_base;
    uint64_t reserve_mib; /* that it may keep PyTorch's allocator from taking */
    uint64_t margin_mib,
        margin_percent;                /* that a growing cache leaves: at least, and of the peak */
    const char *quantises_as_it_loads; /* from this version on */
    uint64_t first_build; /* if not 0, version 0.0.N is build N, and is right from this one on */
    uint64_t warm_up_image_tokens, most_image_tokens;

    /* For a dry run. */
    const char *health_path;                       /* that answers once its server is ready */
    uint64_t dry_run_words;                        /* of a prompt that fills a batch */
    const char *logs_cache_tokens, *logs_requests; /* the words before those figures in its log */
};

static inline bool engine_has_trait(const struct engine *engine, enum trait trait)
{
    return engine->traits >> trait & 1;
}

static inline bool engine_setting_has_role(const struct engine_setting *setting, enum role role)
{
    return setting->roles >> role & 1;
}
