/* Takes each GPU at rest. */
#include "analyzer/report/outlook.h"

void outlook_observe(struct outlook *outlook, const struct launch_summary *summary,
                     observer_list *observers)
{
    outlook->gpus.count = summary->gpus.count;
    outlook->gpus.items = keep_zeroed(summary->gpus.count, sizeof *outlook->gpus.items);
    for (size_t i = 0; i < summary->gpus.count; i++)
        if (summary->gpus.items[i].last_allocation.step)
            rest_observe(&outlook->gpus.items[i].rest, &summary->gpus.items[i], observers);
}

void outlook_end(struct outlook *outlook, const struct launch_summary *summary,
                 const struct launch_config *setup, const struct model *model)
{
    struct engine_cap cap = engine_cap_of(setup, summary->replay);
    FOR_EACH (own, outlook->gpus) {
        const struct gpu_summary *seen = own->rest.gpu;
        if (!seen)
            continue;
        own->process = seen->last_allocation.process;
        own->rising = rest_rising(&own->rest);
        own->scaling = scaling_learn(&own->rest, setup, model);
        const struct replay_gpu *gpu = seen->last_allocation.gpu;
        const struct usage *usage = &own->rest.usage;
        struct room room =
            room_of(usage, usage->pinned_bytes, seen->gauge.beyond_bytes, gpu->total_bytes);
        struct room least = room_of(&seen->busiest, usage->pinned_bytes, seen->busiest_beyond_bytes,
                                    gpu->total_bytes);
        /* One that broke off as it started had yet to take much of that. */
        if (seen->gauge.has_reading &&
            !(summary->outcome == OUTCOME_FAILED && stage_is_start_up(seen->gauge.stage)))
            headroom_add(&outlook->headroom, gpu, headroom_bytes(room, cap, gpu->total_bytes),
                         headroom_bytes(least, cap, gpu->total_bytes), &own->scaling, setup, model);
    }
}
