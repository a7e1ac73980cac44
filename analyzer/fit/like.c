/* A trace is a stranger's: only numbers and the card's name come from it. */
#include "analyzer/fit/like.h"

#include <math.h>
#include <string.h>

#include "analyzer/fit/requests.h"

enum {
    USUAL_CONTEXT_BYTES = 1024 * MIB, /* at most */
    LEAST_NEIGHBOUR_BYTES = 64 * MIB,
};

/* Without NVML, a neighbour shows only in what was in use before the launch had allocated. */
static struct fit_gpu gpu_like(const struct gpu_snapshot *gpu, const struct card *card)
{
    uint64_t early_bytes = less_by(gpu->first_beyond_bytes, card->context_mib * MIB);
    uint64_t bytes = gpu->others_view == OTHERS_KNOWN    ? gpu->others_bytes
                     : early_bytes > USUAL_CONTEXT_BYTES ? early_bytes
                                                         : 0;
    return (struct fit_gpu){gpu->total_bytes, bytes >= LEAST_NEIGHBOUR_BYTES ? bytes : 0,
                            early_bytes < bytes / 2};
}

static const char *take_gpus(struct question *question, const struct postmortem *report)
{
    const struct gpu_snapshot *focus = report->focus;
    if (!focus || !focus->is_total_known || focus->total_bytes > 1024 * GIB)
        return "it does not give the size of a GPU; use --gpu";
    if (focus->gpu->is_integrated)
        return "its GPU shares the host's memory, which cannot be simulated; use --gpu with the "
               "size that is left for the engine";
    if (!cards_find(focus->gpu->name, &question->card))
        question->card = cards_any(focus->total_bytes);
    for (size_t i = 0; i < report->summary->gpus.count; i++)
        if (!strcmp(report->gpus[i]->gpu->host, focus->gpu->host) &&
            report->gpus[i]->is_total_known)
            *LIST_ADD(question->gpus) = gpu_like(report->gpus[i], &question->card);
    FOR_EACH (unused, report->hosts.unused_gpus) {
        const struct visible_gpu *gpu = &unused->gpu;
        uint64_t used_bytes = gpu->is_free_known ? less_by(gpu->total_bytes, gpu->free_bytes) : 0;
        if (!strcmp(unused->host, focus->gpu->host) && !strcmp(gpu->name, focus->gpu->name))
            *LIST_ADD(question->gpus) = (struct fit_gpu){
                focus->total_bytes, used_bytes > USUAL_CONTEXT_BYTES ? used_bytes : 0, false};
    }
    return question->gpus.count > MAX_SIMULATED_GPUS ? "it has more GPUs than can be simulated"
                                                     : NULL;
}

static void take_input(struct question *question, const struct postmortem *report)
{
    struct pass_input input = report->input;
    uint64_t items = larger(input.items, 1);
    if (input.kind == INPUT_IMAGE && !input.width && input.patches)
        input.width = input.height = (uint64_t)sqrt(
            (double)input.patches * (double)report->model.patch_pixels / (double)items);
    input = (struct pass_input){input.kind,
                                input.kind == INPUT_TEXT ? 1 : items,
                                .tokens = input.kind == INPUT_TEXT ? input.tokens : 0,
                                .frames = input.frames / items,
                                .width = input.width,
                                .height = input.height};
    if (requests_why_not(&input))
        question->doubt = format("the %s that failed in the trace could not be made again; give "
                                 "one with --image or --video",
                                 input.kind ? input_kind_names[input.kind] : "request");
    else
        *LIST_ADD(question->inputs) = input;
}

/* For GPUs that the user has named. */
static void take_neighbours(struct question *question, const struct postmortem *report)
{
    struct question like = {0};
    take_gpus(&like, report);
    for (size_t i = 0; i < smaller(like.gpus.count, question->gpus.count); i++) {
        like.gpus.items[i].total_bytes = question->gpus.items[i].total_bytes;
        question->gpus.items[i] = like.gpus.items[i];
    }
}

const char *like_fill(struct question *question, const struct postmortem *report)
{
    const char *trouble = NULL;
    if (question->gpus.count)
        take_neighbours(question, report);
    else
        trouble = take_gpus(question, report);
    if (report->failure && !stage_is_start_up(report->failure->label.stage) && question->server &&
        !question->inputs.count && !question->largest)
        take_input(question, report);
    return trouble;
}
