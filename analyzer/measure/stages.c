/* Keeps the peaks of each stage. */
#include "analyzer/measure/stages.h"

#include "analyzer/measure/stack_roles.h"

void stages_see(struct stages *stages, const struct allocation *allocation)
{
    struct stage_growth *growth = NULL;
    FOR_EACH (known, stages->all)
        growth = known->stage == allocation->label.stage ? known : growth;
    if (!growth)
        *(growth = LIST_ADD(stages->all)) =
            (struct stage_growth){allocation->label.stage, .start_us = allocation->step->time_us};

    enum phase phase = allocation->label.phase;
    keep_larger(&growth->peak_bytes, usage_in_use(allocation->usage));
    keep_larger(&growth->peak_phase_bytes[phase], allocation->usage->phase_bytes[phase]);
    if (!stages->first_steps[phase])
        stages->first_steps[phase] = allocation->step->number;
    if (stage_is_start_up(allocation->label.stage))
        keep_larger(&stages->startup_peak_bytes[phase], allocation->usage->phase_bytes[phase]);
    if (allocation->label.stage == STAGE_PROFILE && phase == PHASE_LLM_ACTIVATIONS)
        keep_larger(stack_is_logits(&allocation->step->process->ledger->catalog, allocation->stack)
                        ? &stages->profile_logits_bytes
                        : &stages->profile_layers_bytes,
                    allocation->usage->phase_bytes[phase]);
}

void stages_see_reading(struct stages *stages, const struct step *step)
{
    if (step->record->reading.stack && !step->usage->phase_bytes[PHASE_KV_CACHE])
        stages->sizing_free_bytes = step->record->reading.free_bytes;
}

void stages_end(struct stages *stages, holder_list holders)
{
    FOR_EACH (growth, stages->all) {
        FOR_EACH (holder, holders)
            growth->held_bytes += holder->label.stage == growth->stage ? holder->bytes : 0;
        keep_larger(&growth->peak_bytes, growth->held_bytes);
    }
}
