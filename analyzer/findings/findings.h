/* The diagnoses. Each reads the post-mortem and, only if its evidence holds, adds one finding. None
 * prints anything. docs/report.md gives each one's test. */
#pragma once

#include "analyzer/postmortem.h"
#include "common/text.h"

/* Most specific first. A cause is sought only for a failure. */
#define CAUSES(X) \
    X(pinned_host) X(duplicate_model) X(leak) X(vision_spike) X(no_headroom) X(undetermined)

#define DECLARE_CAUSE(name)                                                    \
    void find_##name(struct postmortem *report, const struct failure *failure, \
                     const struct gpu_snapshot *gpu);
CAUSES(DECLARE_CAUSE)
void find_recovered(struct postmortem *report);

void findings_diagnose(struct postmortem *report);

/* Returns the new finding, which is valid until the next. */
struct finding *finding_add(struct postmortem *report, const char *id, const char *summary);
#define EVIDENCE(finding, ...) (*LIST_ADD((finding)->evidence) = format(__VA_ARGS__))
#define FIX(finding, ...) (LIST_ADD((finding)->fixes)->text = format(__VA_ARGS__))

bool finding_exists(const struct postmortem *report, const char *ids);

/* Tests that several causes share. */

/* The least that was missing: the run might have asked for more, had it gone on. */
uint64_t shortfall_bytes(const struct failure *failure, const struct gpu_snapshot *gpu);

/* Whether a sized request for device memory met a GPU that really had too little free. */
bool is_gpu_full(const struct failure *failure, const struct gpu_snapshot *gpu);

/* Whether memory beyond what contexts explain would have covered the request. */
bool is_crowded_out(const struct failure *failure, const struct gpu_snapshot *gpu);

/* Whether cached memory would have covered the request, and is large beside `need_bytes`. */
bool is_fragmented(const struct failure *failure, const struct gpu_snapshot *gpu,
                   uint64_t need_bytes);

/* Whether a holder has gathered its allocations over many steps of the program, and not within
 * one pass through a model's layers. */
bool is_piled_up(const struct holder *holder, const struct gpu_snapshot *gpu);

/* The bytes of all such holders of `phase`, or of any phase if that is PHASE_COUNT. */
uint64_t piled_up_bytes(const struct gpu_snapshot *gpu, enum phase phase);

/* Whether a function or a class among the `depth` innermost frames of a stack matches. */
bool stack_mentions(const struct replay_process *process, uint32_t stack, const char *patterns,
                    size_t depth);

/* What the weights and the context leave of the GPU. */
uint64_t room_after_weights(const struct gpu_snapshot *gpu);

unsigned percent_of_gpu(uint64_t bytes, const struct gpu_snapshot *gpu);
