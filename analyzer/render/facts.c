/* Lists what maintainers always have to ask for. */
#include <string.h>

#include "analyzer/base/times.h"
#include "analyzer/render/facts.h"
#include "analyzer/render/phrases.h"

enum {
    MAX_VALUES = 64
};

/* The other libraries in a stack say little about memory. */
static const char telling_packages[] =
    "nvidia-driver|torch|triton|flash*|xformers|bitsandbytes|peft|ray|libcuda*|libnccl";

static bool is_telling(const char *package)
{
    const char *name = format("%.*s", (int)strcspn(package, " "), package);
    return text_matches(telling_packages, name) || engines_list(LIST_PACKAGES, name);
}

static void add(fact_list *facts, const char *title, const char *value)
{
    if (!facts->count || strcmp(facts->items[facts->count - 1].title, title) != 0)
        LIST_ADD(*facts)->title = title;
    text_list *values = &facts->items[facts->count - 1].values;
    FOR_EACH (known, *values)
        if (!strcmp(*known, value))
            return;
    if (values->count <= MAX_VALUES) {
        const char *shown = values->count < MAX_VALUES ? value : "and more";
        *LIST_ADD(*values) = shown;
    }
}

static void add_versions(fact_list *facts, const struct replay *replay)
{
    FOR_EACH (process, replay->processes) {
        FOR_EACH (package, process->packages)
            if (is_telling(*package))
                add(facts, "Versions", *package);
        if (*process->python)
            add(facts, "Versions", format("Python %s", process->python));
        if (*process->tracer)
            add(facts, "Versions", format("vlmtrace %s", process->tracer));
    }
}

static void add_gpus(fact_list *facts, const struct postmortem *report)
{
    const struct launch_summary *summary = report->summary;
    for (size_t i = 0; i < summary->gpus.count; i++)
        add(facts, "GPUs", phrase_gpu(report, report->gpus[i]));
    FOR_EACH (unused, report->hosts.unused_gpus)
        add(facts, "GPUs", phrase_unused_gpu(unused));
    for (size_t i = 0; i < summary->gpus.count; i++) {
        const struct gpu_snapshot *gpu = report->gpus[i];
        const char *name = phrase_gpu_name(summary->replay, gpu->gpu);
        FOR_EACH (other, gpu->others)
            add(facts, "Other processes", format("%s on %s", phrase_neighbour(other), name));
        if (!gpu->others.count)
            add(facts, "Other processes",
                format("%s on %s", gpu->others_view == OTHERS_KNOWN ? "none" : "unknown", name));
    }
}

fact_list facts_of(const struct postmortem *report)
{
    const struct launch_summary *summary = report->summary;
    const struct launch_config *setup = &report->setup;
    fact_list facts = {0};
    if (setup->engine)
        add(&facts, "Engine", postmortem_engine(report));
    if (*report->model.path)
        add(&facts, "Model", phrase_model(&report->model));
    add_versions(&facts, summary->replay);
    add_gpus(&facts, report);
    FOR_EACH (setting, setup->settings)
        add(&facts, "Settings", phrase_setting(setting));
    FOR_EACH (process, summary->replay->processes)
        FOR_EACH (variable, process->variables)
            if (!text_matches("RANK=*|LOCAL_RANK=*", *variable))
                add(&facts, "Environment", *variable);
    FOR_EACH (process, summary->replay->processes)
        add(&facts, "Processes", phrase_process(summary, process));
    FOR_EACH (host, report->hosts.all)
        add(&facts, "Host memory", phrase_host(host));
    add(&facts, "Launch",
        format("%s, first CUDA use at %s", summary->launch->id,
               time_readable(summary->launch->start_us)));
    return facts;
}
