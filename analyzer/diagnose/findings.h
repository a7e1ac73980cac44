/* The diagnoses. Each reads the evidence and, only if its evidence holds, adds one finding. None
 * prints anything. docs/findings.md gives each one's test. */
#pragma once

#include "analyzer/base/times.h"
#include "analyzer/report/postmortem.h"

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
    void find_##name(struct postmortem *report, const struct evidence *evidence);
FINDINGS(DECLARE_FINDING)

void findings_diagnose(struct postmortem *report, const struct evidence *evidence);

/* Returns the new finding, which is valid until the next. */
struct finding *finding_add(struct postmortem *report, const char *id, const char *summary);

/* Likewise, for the reason why an engine gave up though no call failed. */
struct finding *finding_add_cause(struct postmortem *report, const struct evidence *evidence,
                                  const char *id, const char *summary);

/* Whether one whose id matches has been added. */
bool finding_exists(const struct postmortem *report, const char *ids);

/* These put the blame for a full GPU on something other than the work in hand. */
#define OUTSIDE_CAUSES                                                                    \
    "duplicate-model|other-process|stray-context|untracked-growth|leak|autograd-enabled|" \
    "fragmentation"

/* Adds the engine's form of a remedy, unless the report has it already. Returns whether there is
 * one. */
bool finding_advise(struct postmortem *report, const struct evidence *evidence, enum remedy remedy,
                    double amount);

/* Adds a value of the engine's memory fraction as a fix, with what it does. */
void finding_set_fraction(struct finding *finding, const struct evidence *evidence, double fraction,
                          const char *effect);

/* As finding_advise, for a smaller KV cache, in general words if the engine has none. */
bool finding_shrink_cache(struct postmortem *report, const struct evidence *evidence,
                          uint64_t bytes);

/* Says what a spike needs, and how sure that is. */
void finding_describe_spike(struct finding *finding, const struct evidence *evidence,
                            enum phase phase, const struct spike *spike);

/* Whether the activations of `phase` rose to more than start-up or earlier inputs had prepared for.
 */
bool is_spike(const struct evidence *evidence, enum phase phase, const struct spike *spike);

/* The share of the input that would have fitted. */
double spike_fitting_share(const struct evidence *evidence, const struct spike *spike);

/* How many GPUs like this one the model takes; and how many of the visible ones to spread it over,
 * which is 0 if they are too few. */
uint64_t finding_gpus_needed(const struct evidence *evidence);
uint64_t finding_spread_count(const struct evidence *evidence);

/* Into how many stages the visible GPUs could divide the layers, so that they fit; or 0. */
uint64_t finding_pipeline_count(const struct evidence *evidence);

/* Whether the failed request is for quantising or repacking weights. */
bool finding_is_converting(const struct evidence *evidence);

const char *since_start(const struct evidence *evidence, uint64_t time_us);

#define EVIDENCE(finding, ...) (*LIST_ADD((finding)->evidence) = format(__VA_ARGS__))
#define FIX(finding, ...) (LIST_ADD((finding)->fixes)->text = format(__VA_ARGS__))
#define FUTILE(finding, ...) (*LIST_ADD((finding)->futile) = format(__VA_ARGS__))
