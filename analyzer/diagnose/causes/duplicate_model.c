/* duplicate-model: a second load of a model began while the first one's weights were still there.
 */
#include <string.h>

#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/forecast/loading.h"

static bool has_run_line(const struct replay_process *process, const struct named_frame *place)
{
    const struct catalog *catalog = &process->ledger->catalog;
    for (size_t id = 1; id < catalog->frame_count; id++) {
        const struct frame *frame = catalog_frame(catalog, id);
        if (frame->line == place->line &&
            !strcmp(catalog_string(catalog, frame->file), place->file))
            return true;
    }
    return false;
}

static bool is_main_weights(enum phase phase)
{
    return phase == PHASE_WEIGHTS || phase == PHASE_LLM_WEIGHTS;
}

/* A worker loads onto the GPU where another has put weights with the same loader. A vision model in
 * a process of its own is no copy. */
static struct finding find_second_worker(const struct evidence *evidence)
{
    const struct failure *failure = evidence->failure;
    struct named_frame place = {0};
    for (uint32_t stack = failure->stack;
         stack_next_frame(failure->process, &stack, &place) && !place.is_python;)
        continue;
    if (!is_main_weights(evidence_phase(evidence)) || !place.is_python)
        return NO_FINDING;
    FOR_EACH (user, evidence->gpu->gpu->users) {
        uint64_t bytes = 0;
        FOR_EACH (holder, evidence->gpu->holders)
            if (holder->process == user->process && is_main_weights(holder->label.phase))
                bytes += holder->bytes;
        if (user->process == failure->process || percent_of_gpu(bytes, evidence->gpu) < 10 ||
            !has_run_line(user->process, &place))
            continue;
        struct finding finding = {"duplicate-model",
                                  "Two workers of this launch load weights onto the same GPU.",
                                  "the other worker", STANDING_CHANGED, .excess_bytes = bytes};
        EVIDENCE(finding, "%s already holds %s of them there.", process_title(user->process),
                 BYTES(bytes));
        EVIDENCE(finding, "%s failed in the same loader, %s.", process_title(failure->process),
                 stack_inner_title(failure->process, failure->stack));
        FIX(finding, replayed(CHANGE_RELEASE_MODEL, 0),
            "Give each worker its own GPU, by its index or with CUDA_VISIBLE_DEVICES, or run one "
            "worker.");
        return finding;
    }
    return NO_FINDING;
}

/* Training keeps a second copy on purpose: as an average, for reference, or as another tower. Only
 * under adapters could the two share their weights. */
static bool is_meant(const struct account *account, const struct model_load *second)
{
    const struct work *work = account->evidence->work;
    if (work->rounds.has_twins && 2 * work->optimized_bytes > account->rows[ROW_COPY])
        return true;
    if (second->is_same_code)
        return !second->follows_work && work->optimized_bytes > account->rows[ROW_COPY] / 2 * 3;
    return !second->is_read && (work->optimizer || account->rows[ROW_TRAINING] ||
                                account->forecast.purpose.is_training);
}

struct finding find_duplicate_model(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct replay_process *process = evidence->failure->process;
    const struct model_load *second = loading_last_copy(evidence);
    if (!second || is_meant(account, second) ||
        (loading_is_staging(second) && second == loading_current(evidence)) ||
        percent_of_gpu(account->rows[ROW_COPY], evidence->gpu) < 2)
        return find_second_worker(evidence);
    const struct model_load *first = second->original;
    bool has_done_well = second->follows_work && (rounds_have_passed(&evidence->work->rounds) ||
                                                  !evidence_has_tensors(evidence));
    struct finding finding = {"duplicate-model",
                              "The model was loaded again while the first copy was still there.",
                              "the first copy",
                              has_done_well ? STANDING_CHANGED : STANDING_WASTE,
                              account->rows[ROW_COPY],
                              .knock_on_bytes =
                                  account->rows[ROW_STRANDED] +
                                  evidence_failed_bytes(evidence) * evidence->work->is_loading,
                              .is_sure = has_done_well && !account->spike.rise_bytes};
    EVIDENCE(finding, "The first load began %s in, from %s.",
             evidence_since_start(evidence, first->time_us),
             stack_outer_title(process, first->stack));
    EVIDENCE(finding, "The %s began %s in, from %s.", second == first + 1 ? "second" : "latest",
             evidence_since_start(evidence, second->time_us),
             stack_outer_title(process, second->stack));
    uint64_t cache_bytes = less_by(evidence_held_cache_bytes(evidence), account->rows[ROW_CACHE]);
    size_t copies = 0;
    FOR_EACH (load, evidence->work->loads.all)
        copies += load->original == first && !loading_is_staging(load) &&
                  (load->follows_work || load->class_name || load->files.bytes);
    finding.title = copies > 1 ? "the earlier copies" : finding.title;
    EVIDENCE(finding, "%s %s%s.",
             copies > 1 ? format("The %zu earlier copies still hold", copies)
                        : "The first still holds",
             BYTES(account->rows[ROW_COPY]),
             cache_bytes ? format(", %s of it KV cache", BYTES(cache_bytes)) : "");
    if (evidence->gpu->others_view == OTHERS_KNOWN && !evidence->gpu->others_bytes)
        EVIDENCE(finding, "No other process is on this GPU.");
    if (loading_is_staging(second) && second->is_read != first->is_read)
        FIX(finding, replayed(CHANGE_LOAD_ON_CPU, 0), "%s",
            evidence_is_shared(evidence) ? "Map the checkpoint (safetensors, or mmap=True), or "
                                           "delete it once the model has its weights."
                                         : "Read the checkpoint on the CPU (map_location=\"cpu\"), "
                                           "or delete it once the model "
                                           "has its weights.");
    else
        FIX(finding, replayed(CHANGE_RELEASE_MODEL, 0),
            "Use the first copy, or release it before loading again: close it and drop every "
            "reference, or "
            "restart the notebook's kernel.");
    return finding;
}
