/* A pass has succeeded once the next one begins. */
#include "analyzer/measure/inputs.h"

#include <string.h>

static struct pass_input read_record(const struct record *record)
{
    static const enum input_kind kinds[] = {[VLMT_IMAGE] = INPUT_IMAGE,
                                            [VLMT_VIDEO] = INPUT_VIDEO,
                                            [VLMT_AUDIO] = INPUT_AUDIO,
                                            [VLMT_TEXT] = INPUT_TEXT};
    uint64_t kind = record->input.kind, parts = record->input.parts, items = record->input.items;
    if (!kind || kind > VLMT_TEXT)
        return (struct pass_input){0};
    bool has_size = record->input.width && record->input.height;
    struct pass_input input = {kinds[kind],
                               items,
                               record->input.patches,
                               record->input.tokens,
                               .frames = kind == VLMT_VIDEO ? parts : 0,
                               .width = has_size ? record->input.width : 0,
                               .height = has_size ? record->input.height : 0,
                               .tiles = kind == VLMT_IMAGE && parts > items ? parts : 0,
                               .is_mixed = record->input.flags & VLMT_IS_MIXED,
                               .is_observed = true};
    const char *id = record->text, *end;
    for (size_t left = record->text_bytes; left && (end = memchr(id, '\n', left)); id = end + 1) {
        *LIST_ADD(input.request_ids) = keep_clean(id, (size_t)(end - id));
        left -= (size_t)(end + 1 - id);
    }
    return input;
}

void inputs_see_record(struct inputs *inputs, const struct step *step)
{
    if (step->thread != inputs->told_thread)
        inputs->told = inputs->told_earlier = (struct pass_input){0};
    inputs->told_thread = step->thread;
    *(step->record->input.flags & VLMT_HAD_SUCCEEDED ? &inputs->told_earlier : &inputs->told) =
        read_record(step->record);
}

void inputs_see_failure(struct inputs *inputs, const struct step *step)
{
    inputs->failed = inputs->earlier = (struct pass_input){0};
    if (step->thread != inputs->told_thread)
        return;
    inputs->failed = inputs->told;
    inputs->earlier = inputs->told_earlier;
    inputs->told = inputs->told_earlier = (struct pass_input){0};
}

static double extent_of(const struct pass_input *input)
{
    double pixels =
        (double)input->width * (double)input->height * (double)larger(input->frames, input->items);
    return input->patches ? (double)input->patches
           : pixels > 0   ? pixels
                          : (double)larger(input->tokens, input->items);
}

void inputs_see_allocation(struct inputs *inputs, const struct rounds *rounds,
                           const struct allocation *allocation)
{
    static const enum phase parts[] = {PHASE_VISION_ACTIVATIONS, PHASE_AUDIO_ACTIVATIONS,
                                       PHASE_LLM_ACTIVATIONS};
    const struct round *round = &rounds->now;
    if (round->count == 1 && round->argument_count) {
        for (int kind = INPUT_IMAGE; kind <= INPUT_TEXT; kind++)
            if (extent_of(&inputs->now[kind]) > extent_of(&inputs->largest[kind]))
                inputs->largest[kind] = inputs->now[kind];
        memset(inputs->now, 0, sizeof inputs->now);
        for (size_t i = 0; i < sizeof parts / sizeof *parts && !round->is_start_up; i++) {
            struct pass_input input = pass_input_of(round, rounds->roles.catalog, parts[i]);
            inputs->now[input.kind] = input;
        }
    }
    if (allocation->has_failed)
        memset(inputs->now, 0, sizeof inputs->now);
}

struct pass_input inputs_failed(const struct inputs *inputs, const struct round *round,
                                const struct catalog *catalog, enum phase phase)
{
    return inputs->failed.kind && pass_input_suits(inputs->failed.kind, phase)
               ? inputs->failed
               : pass_input_of(round, catalog, phase);
}

struct pass_input inputs_largest(const struct inputs *inputs, const struct pass_input *failed)
{
    struct pass_input largest = failed->is_observed && failed->kind != INPUT_TEXT ? inputs->earlier
                                : inputs->has_gap ? (struct pass_input){0}
                                                  : inputs->largest[failed->kind];
    return largest.kind == failed->kind ? largest : (struct pass_input){0};
}
