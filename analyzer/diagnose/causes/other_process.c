/* other-process: memory held outside this launch decided it. */
#include "analyzer/diagnose/budget.h"
#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/remedies/free_share.h"
#include "analyzer/diagnose/start_up.h"

static bool has_arrived(const struct gpu_snapshot *gpu, uint64_t bytes)
{
    return gpu->untracked_bytes + gpu->others_bytes > gpu->first_beyond_bytes + bytes / 2;
}

/* Whether it is for the others that no fraction of what is free would do. */
static bool leaves_too_little(const struct evidence *evidence, uint64_t bytes)
{
    uint64_t left_bytes =
        less_by(evidence_capacity_bytes(evidence), usage_weights(&evidence->gpu->usage));
    return !free_share_is_enough(left_bytes) && free_share_is_enough(left_bytes + bytes);
}

/* A fraction of the total must be free at the start, and what others take later counts. */
static bool makes_engine_refuse(const struct evidence *evidence, uint64_t bytes)
{
    const struct gpu_snapshot *gpu = evidence->gpu;
    if (start_up_applies(evidence) && evidence->setup->observed.facts[FACT_CACHE_GROWS] > 0 &&
        usage_weights(&gpu->usage)) {
        /* The cache is sized from what is left, so it is enough to ask what more would have done.
         */
        struct start_up start_up = start_up_of(evidence, NULL);
        double before = start_up_cache_bytes(&start_up, &start_up.now);
        start_up.free_bytes += (double)bytes;
        return start_up_cache_bytes(&start_up, &start_up.now) - before > (double)bytes / 2;
    }
    if (evidence->fraction_flag && evidence->engine->fraction_base != OF_TOTAL)
        return usage_weights(&gpu->usage) && leaves_too_little(evidence, bytes);
    double fraction = budget_fraction(evidence);
    double wanted_bytes = (fraction > 0 ? fraction : 0.9) * (double)gpu->total_bytes;
    return evidence->fraction_flag && percent_of_gpu(bytes, gpu) >= 2 &&
           (has_arrived(gpu, bytes) || (!usage_weights(&gpu->usage) &&
                                        (double)evidence_capacity_bytes(evidence) < wanted_bytes));
}

/* A cache that was sized to what the others left would only have been larger without them. */
static bool was_allowed_for(const struct account *account, uint64_t bytes)
{
    const struct evidence *evidence = account->evidence;
    return evidence->fraction_flag && evidence->engine->fraction_base != OF_TOTAL &&
           account->rows[ROW_CACHE] && !has_arrived(evidence->gpu, bytes) &&
           !evidence->work->is_setting_aside && !leaves_too_little(evidence, bytes);
}

static void describe(struct finding *finding, const struct account *account, uint64_t bytes)
{
    const struct gpu_snapshot *gpu = account->evidence->gpu;
    if (!account->is_neighbour_inferred)
        EVIDENCE(*finding, "Other processes held %s (%u%% of the GPU).", BYTES(bytes),
                 percent_of_gpu(bytes, gpu));
    else if (evidence_is_shared(account->evidence))
        EVIDENCE(
            *finding,
            "The GPU shares the host's memory. Other programs and the file cache held about %s "
            "(%u%% of it).",
            BYTES(bytes), percent_of_gpu(bytes, gpu));
    else
        EVIDENCE(*finding, "About %s (%u%% of the GPU) was in use %s. NVML could not say by whom.",
                 BYTES(bytes), percent_of_gpu(bytes, gpu),
                 has_arrived(gpu, bytes) ? "outside this launch" : "before the launch took any");
    if (has_arrived(gpu, bytes))
        EVIDENCE(*finding, "Most of that was taken after this launch had started.");
    for (size_t i = 0; i < gpu->others.count && i < 3; i++) {
        const struct neighbour *other = &gpu->others.items[i];
        EVIDENCE(*finding, "%s (pid %u)%s.%s", *other->name ? other->name : "A process", other->pid,
                 other->bytes ? format(" held %s", BYTES(other->bytes)) : " was there",
                 engines_list(LIST_WORKERS, other->name)
                     ? " It is an engine's worker, perhaps left by an earlier launch."
                     : "");
    }
}

struct finding find_other_process(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t bytes = account->rows[ROW_NEIGHBOURS];
    if (bytes < MIB || (evidence->failure ? was_allowed_for(account, bytes)
                                          : !makes_engine_refuse(evidence, bytes)))
        return NO_FINDING;
    /* A desktop, or another's bare context, is part of the GPU as its user knows it. */
    bool is_first = account->forecast.source == FORECAST_GUESSED ||
                    account->forecast.source == FORECAST_BY_LAYER;
    bool is_slight =
        percent_of_gpu(bytes, gpu) < 2 ||
        (is_first && percent_of_gpu(bytes, gpu) < 5 && bytes < 2 * account->deficit.likely_bytes) ||
        (account->spike.phase != PHASE_COUNT &&
         bytes < account->spike.rise_bytes / (is_first ? 5 : 8));
    struct finding finding = {"other-process",
                              "Memory held outside this launch left too little of the GPU.",
                              gpu->others.count > 1 ? "other processes" : "another process",
                              has_arrived(gpu, bytes) ? STANDING_CHANGED
                              : is_slight             ? STANDING_BASELINE
                                                      : STANDING_WASTE,
                              .excess_bytes = bytes};
    describe(&finding, account, bytes);
    if (evidence->failure && evidence->work->is_loading &&
        account->forecast.source == FORECAST_GUESSED)
        EVIDENCE(finding,
                 "The model's full size is unknown, so it may not fit even on an empty GPU.");
    uint64_t cached_bytes = evidence_file_cache_bytes(evidence);
    if (cached_bytes > bytes / 2)
        FIX(finding, estimated(CHANGE_OTHER, 0),
            "Empty the file cache, whose %s CUDA counts as in use: `sync; echo 3 | sudo tee "
            "/proc/sys/vm/drop_caches`.",
            BYTES(cached_bytes));
    double fitting =
        (double)(gpu->free_bytes + gpu->usage.held_bytes) / (double)gpu->total_bytes - 0.03;
    if (!evidence->failure && !usage_weights(&gpu->usage) && fitting > 0.1 &&
        fitting * (double)gpu->total_bytes >
            1.2 * (double)evidence->model->weight_bytes + (double)GIB)
        offer_fraction(&finding, evidence, fitting - 0.005,
                       "asks only for what is free; the KV cache will be smaller");
    struct change change = {CHANGE_REMOVE_PROCESS, 0, .is_replayed = evidence->failure != NULL};
    if (evidence_is_shared(evidence) && gpu->others_bytes <= bytes / 2)
        FIX(finding, estimated(CHANGE_REMOVE_PROCESS, 0),
            "End other programs on the host. `top` shows the largest.");
    else if (gpu->others.count)
        FIX(finding, change,
            "End pid %u if it is no longer needed, or choose another GPU with "
            "CUDA_VISIBLE_DEVICES.",
            gpu->others.items[0].pid);
    else
        FIX(finding, change,
            "Find it with nvidia-smi on the host, and end it or choose another GPU.");
    return finding;
}
