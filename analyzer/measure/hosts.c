/* Joins the samples of a launch's processes, host by host. */
#include "analyzer/measure/hosts.h"

#include <string.h>

static void add_host(struct machines *machines, const struct replay_process *process,
                     const struct failure *failure)
{
    struct host *host = NULL;
    FOR_EACH (known, machines->hosts)
        host = strcmp(known->name, process->host) ? host : known;
    if (!host)
        *(host = LIST_ADD(machines->hosts)) = (struct host){.name = process->host};
    if (failure->host.time_us && !strcmp(failure->process->host, host->name))
        host->memory = failure->host;
    else if (process->surroundings.host.time_us > host->memory.time_us)
        host->memory = process->surroundings.host;
}

static void add_if_unused(struct machines *machines, const struct replay *replay,
                          const struct replay_process *process, uint32_t ordinal)
{
    const struct visible_gpu *gpu = &process->surroundings.visible[ordinal];
    if (!gpu->uuid || !*gpu->uuid)
        return;
    FOR_EACH (used, replay->gpus)
        if (!strcmp((*used)->host, process->host) && !strcmp((*used)->uuid, gpu->uuid))
            return;
    FOR_EACH (known, machines->unused_gpus) {
        if (!strcmp(known->host, process->host) && !strcmp(known->gpu.uuid, gpu->uuid)) {
            known->gpu = gpu->is_free_known ? *gpu : known->gpu;
            return;
        }
    }
    *LIST_ADD(machines->unused_gpus) = (struct unused_gpu){process->host, ordinal, *gpu};
}

struct machines machines_describe(const struct survey *survey)
{
    struct machines machines = {0};
    FOR_EACH (process, survey->replay->processes) {
        add_host(&machines, process, &survey->failures.fatal);
        for (uint32_t ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++)
            add_if_unused(&machines, survey->replay, process, ordinal);
    }
    return machines;
}
