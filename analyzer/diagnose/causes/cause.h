/* The causes. Each reads the account and returns a finding, which is zeroed if it does not apply.
 * None knows of another, and their order means nothing. docs/reference/causes.md lists them. */
#pragma once

#include "analyzer/diagnose/remedies/offers.h"
#include "analyzer/measure/stack_names.h"

/* X(its file and function, what must have happened) */
#define CAUSES(X)                                       \
    X(autograd_enabled, GPU_WAS_FULL)                   \
    X(communication_buffers, GPU_WAS_FULL)              \
    X(context_too_long, GPU_WAS_FULL)                   \
    X(duplicate_model, GPU_WAS_FULL)                    \
    X(fragmentation, GPU_WAS_FULL)                      \
    X(graph_capture, GPU_WAS_FULL)                      \
    X(host_oom, HOST_RAN_OUT)                           \
    X(idle_gpus, GPU_WAS_FULL | ENGINE_GAVE_UP)         \
    X(input_spike, GPU_WAS_FULL)                        \
    X(kv_budget_refused, ENGINE_GAVE_UP)                \
    X(kv_preallocation, NOTHING_FAILED)                 \
    X(leak, GPU_WAS_FULL)                               \
    X(load_peak, GPU_WAS_FULL)                          \
    X(memory_limit, LIMIT_REFUSED)                      \
    X(no_headroom, GPU_WAS_FULL)                        \
    X(other_process, GPU_WAS_FULL | ENGINE_GAVE_UP)     \
    X(overlapping_passes, GPU_WAS_FULL)                 \
    X(pinned_host, PINNING_FAILED)                      \
    X(quadratic_attention, GPU_WAS_FULL)                \
    X(recovered, ANY_HAPPENING)                         \
    X(stray_context, GPU_WAS_FULL | NOTHING_FAILED)     \
    X(training_state, GPU_WAS_FULL)                     \
    X(uneven_split, GPU_WAS_FULL)                       \
    X(untracked_growth, GPU_WAS_FULL)                   \
    X(unused_kv_cache, GPU_WAS_FULL)                    \
    X(vision_unbudgeted, GPU_WAS_FULL)                  \
    X(weights_too_large, GPU_WAS_FULL | ENGINE_GAVE_UP) \
    X(wide_weights, GPU_WAS_FULL)

#define DECLARE_CAUSE(name, happenings) struct finding find_##name(const struct account *account);
CAUSES(DECLARE_CAUSE)

#define NO_FINDING ((struct finding){0})
