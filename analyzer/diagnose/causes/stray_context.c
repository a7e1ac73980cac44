/* stray-context: a process of the launch holds memory on a GPU that is not its own. */
#include "analyzer/diagnose/causes/cause.h"
#include "common/base/text.h"

enum {
    ENCODER_TIMES = 6 /* what encoding an image takes, over what preparing it takes */
};

static const struct gpu_snapshot *home_of(const struct evidence *evidence,
                                          const struct replay_process *process)
{
    for (size_t i = 0; i < evidence->gpu_count; i++)
        if (account_model_bytes(&evidence->gpus[i], process))
            return &evidence->gpus[i];
    return NULL;
}

/* An engine's switch moves only the work of transformers' processors, and not that of its own. */
static bool is_in_own_processor(const struct failure *failure)
{
    struct named_frame frame;
    for (uint32_t stack = failure->stack; stack_next_frame(failure->process, &stack, &frame);)
        if (text_matches("*/transformers/*|*/processors/*", frame.file))
            return !text_matches("*/transformers/*", frame.file);
    return false;
}

static struct finding describe(const struct account *account, const struct gpu_snapshot *gpu,
                               const struct replay_process *process)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *home = home_of(evidence, process);
    bool has_failed = evidence->failure && evidence->failure->process == process;
    uint64_t bytes = account_stray_bytes(gpu, process);
    struct finding finding = {
        "stray-context",
        home ? "A worker holds memory on a GPU that is not its own."
             : "A process with no model of its own uses the GPU beside the engine.",
        "that process",
        !evidence->failure ? STANDING_AID
        : has_failed       ? STANDING_CHANGED
                           : STANDING_WASTE,
        bytes,
        .knock_on_bytes = has_failed ? account->deficit.likely_bytes : 0};
    EVIDENCE(finding, "%s has about %s on GPU %u, with its CUDA context.", process_title(process),
             BYTES(bytes), gpu->gpu->ordinal);
    struct change change = {CHANGE_REMOVE_PROCESS, 0, .is_replayed = evidence->failure != NULL};
    /* An image that could not be prepared has still to be encoded. */
    uint64_t encoder_bytes = has_failed && evidence_phase(evidence) == PHASE_VISION_ACTIVATIONS
                                 ? ENCODER_TIMES * account->forecast.peak.bytes
                                 : 0;
    if (!home && encoder_bytes &&
        (encoder_bytes > bytes + gpu->free_bytes + gpu->usage.cached_bytes ||
         is_in_own_processor(evidence->failure)) &&
        offer_smaller_cache(&finding, account,
                            larger(bytes + encoder_bytes, gpu->total_bytes / 25))) {
        EVIDENCE(finding,
                 "The vision encoder, which comes next, will need room for this input too.");
        return finding;
    }
    if (home) {
        EVIDENCE(finding, "Its weights are on GPU %u.", home->gpu->ordinal);
        FIX(finding, change,
            "Set the device in each of its threads before any CUDA call, or show each worker only "
            "its own GPU with CUDA_VISIBLE_DEVICES.");
    } else if (!offer_remedy(&finding, account, PREPROCESS_ON_CPU, 0, change)) {
        FIX(finding, change, "Keep that process's work, such as preparing images, on the CPU.");
    }
    if (evidence->failure)
        offer_smaller_cache(&finding, account, bytes + 2 * evidence_failed_bytes(evidence));
    return finding;
}

static bool matters(const struct evidence *evidence, const struct gpu_snapshot *gpu,
                    const struct replay_process *process)
{
    uint64_t bytes = account_stray_bytes(gpu, process);
    bool has_home = home_of(evidence, process);
    if (!bytes || !evidence->failure)
        return bytes && has_home && !evidence->is_at_sizing;
    if (evidence->failure->process == process) /* unless it was about to have a model here */
        return !evidence->work->is_loading;
    return percent_of_gpu(bytes, gpu) >= (has_home ? 2U : 5U);
}

struct finding find_stray_context(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    for (size_t i = 0; i < evidence->gpu_count; i++) {
        const struct gpu_snapshot *gpu = &evidence->gpus[i];
        FOR_EACH (user, gpu->gpu->users)
            if ((!evidence->failure || gpu == evidence->gpu) &&
                matters(evidence, gpu, user->process))
                return describe(account, gpu, user->process);
    }
    return NO_FINDING;
}
