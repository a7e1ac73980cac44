/* Joins the samples of a launch's processes, host by host. */
#include "analyzer/measure/hosts.h"

#include <string.h>

static void add_host(struct hosts *hosts, const struct replay_process *process,
                     const struct failure *failure)
{
    struct host *host = NULL;
    FOR_EACH (known, hosts->all)
        host = strcmp(known->name, process->host) ? host : known;
    if (!host)
        *(host = LIST_ADD(hosts->all)) = (struct host){.name = process->host};
    if (failure->host.time_us && !strcmp(failure->process->host, host->name))
        host->memory = failure->host;
    else if (process->host_samples.host.time_us > host->memory.time_us)
        host->memory = process->host_samples.host;
}

static void add_if_unused(struct hosts *hosts, const struct replay *replay,
                          const struct replay_process *process, uint32_t ordinal)
{
    const struct visible_gpu *gpu = &process->host_samples.visible[ordinal];
    if (!gpu->uuid || !*gpu->uuid)
        return;
    FOR_EACH (used, replay->gpus)
        if (!strcmp((*used)->host, process->host) && !strcmp((*used)->uuid, gpu->uuid))
            return;
    FOR_EACH (known, hosts->unused_gpus) {
        if (!strcmp(known->host, process->host) && !strcmp(known->gpu.uuid, gpu->uuid)) {
            known->gpu = gpu->is_free_known ? *gpu : known->gpu;
            return;
        }
    }
    *LIST_ADD(hosts->unused_gpus) = (struct unused_gpu){process->host, ordinal, *gpu};
}

struct hosts hosts_describe(const struct launch_summary *summary)
{
    struct hosts hosts = {0};
    FOR_EACH (process, summary->replay->processes) {
        add_host(&hosts, process, &summary->failures.fatal);
        for (uint32_t ordinal = 0; ordinal < VLMT_MAX_DEVICES; ordinal++)
            add_if_unused(&hosts, summary->replay, process, ordinal);
    }
    return hosts;
}
