/* What the causes share. Each reads the evidence and, only if it holds, adds one finding. None
 * prints anything. docs/reference/causes.md lists them. */
#pragma once

#include "analyzer/base/times.h"
#include "analyzer/diagnose/remedies/remedies.h"

struct finding {
    const char *id, *summary;
    text_list evidence;
    LIST(struct fix) fixes;
    text_list futile; /* popular remedies that will not help here */
};
typedef LIST(struct finding) finding_list;

struct diagnosis {
    finding_list findings; /* main cause first */
    unsigned advised;      /* a bit for each remedy among their fixes */
    bool has_cause;        /* the first finding is why the launch ended */
    bool is_refusal;       /* the engine gave up over memory, though no call failed */
};

/* In the order of the report: the more specific a cause, the earlier. One may stand back for an
 * earlier one that explains its figures. */
/* clang-format off */
#define FINDINGS(X) \
    X(pinned_host) X(host_oom) X(memory_limit) X(duplicate_model) \
    X(other_process) X(stray_context) X(untracked_growth) X(leak) \
    X(autograd_enabled) X(wide_weights) X(load_peak) X(uneven_split) \
    X(vision_unbudgeted) X(weights_too_large) X(idle_gpus) X(kv_budget_refused) \
    X(context_too_long) X(communication_buffers) X(graph_capture) X(fragmentation) \
    X(vision_spike) X(quadratic_attention) X(logits_spike) X(prefill_spike) \
    X(no_headroom) X(undetermined) X(kv_preallocation) X(recovered)
/* clang-format on */

#define DECLARE_FINDING(name) \
    void find_##name(struct diagnosis *diagnosis, const struct evidence *evidence);
FINDINGS(DECLARE_FINDING)

/* Returns the new finding, which is valid until the next. */
struct finding *finding_add(struct diagnosis *diagnosis, const char *id, const char *summary);

/* Likewise, for the reason why an engine gave up though no call failed. */
struct finding *finding_add_cause(struct diagnosis *diagnosis, const struct evidence *evidence,
                                  const char *id, const char *summary);

/* Whether one whose id matches has been added. */
bool finding_exists(const struct diagnosis *diagnosis, const char *ids);

/* These put the blame for a full GPU on something other than the work in hand. */
#define OUTSIDE_CAUSES                                                                    \
    "duplicate-model|other-process|stray-context|untracked-growth|leak|autograd-enabled|" \
    "fragmentation"

/* Adds the engine's form of a remedy, unless the report has it already. Returns whether there is
 * one. */
bool finding_advise(struct diagnosis *diagnosis, const struct evidence *evidence,
                    enum remedy remedy, double amount);

/* Adds a value of the engine's memory fraction as a fix, with what it does. */
void finding_set_fraction(struct finding *finding, const struct evidence *evidence, double fraction,
                          const char *effect);

/* As finding_advise, for a smaller KV cache, in general words if the engine has none. */
bool finding_shrink_cache(struct diagnosis *diagnosis, const struct evidence *evidence,
                          uint64_t bytes);

const char *since_start(const struct evidence *evidence, uint64_t time_us);

#define EVIDENCE(finding, ...) (*LIST_ADD((finding)->evidence) = format(__VA_ARGS__))
#define FIX(finding, ...) (LIST_ADD((finding)->fixes)->text = format(__VA_ARGS__))
#define FUTILE(finding, ...) (*LIST_ADD((finding)->futile) = format(__VA_ARGS__))
