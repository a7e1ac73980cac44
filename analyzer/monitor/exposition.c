/* A table of the metrics. */
#include "analyzer/monitor/exposition.h"

#include <inttypes.h>
#include <stddef.h>

#define AT(member) offsetof(struct gpu_readings, member)

static const struct metric {
    const char *name, *help;
    size_t offset;
    enum {
        GAUGE,
        GAUGE_BY_PHASE,
        SWITCH,
        COUNTER
    } kind;
} metrics[] = {
    {"memory_bytes", "GPU memory in use, by phase.", AT(phase_bytes), GAUGE_BY_PHASE},
    {"memory_peak_bytes", "The most that each phase had in the last minute.", AT(peak_phase_bytes),
     GAUGE_BY_PHASE},
    {"cached_bytes", "Memory that an allocator holds, and nothing uses.", AT(cached_bytes), GAUGE},
    {"untracked_bytes", "CUDA contexts, kernels and other processes.", AT(untracked_bytes), GAUGE},
    {"free_bytes", "Memory that no process holds.", AT(free_bytes), GAUGE},
    {"capacity_bytes", "The size of the GPU's memory.", AT(total_bytes), GAUGE},
    {"headroom_bytes", "Free memory and reusable cache, less any cap of the engine's.",
     AT(headroom_bytes), GAUGE},
    {"headroom_min_bytes", "The least headroom in the last minute.", AT(least_headroom_bytes),
     GAUGE},
    {"starting", "1 if an engine was starting up in the last minute.", AT(was_starting), SWITCH},
    {"allocation_failures_total", "Allocations that failed, leaving out PyTorch's own retries.",
     AT(failures), COUNTER},
};

static void write_head(const char *name, const char *help, const char *type, FILE *out)
{
    fprintf(out, "# HELP vlmtrace_%s %s\n# TYPE vlmtrace_%s %s\n", name, help, name, type);
}

/* The UUID is a trace's text, and has no control characters. */
static void write_sample(const char *name, const struct gpu_readings *gpu, const char *phase,
                         uint64_t value, FILE *out)
{
    fprintf(out, "vlmtrace_%s{gpu=\"%u\",", name, gpu->ordinal);
    if (phase)
        fprintf(out, "phase=\"%s\",", phase);
    fputs("uuid=\"", out);
    for (const char *at = gpu->uuid; *at; at++)
        fprintf(out, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
    fprintf(out, "\"} %" PRIu64 "\n", value);
}

static void write_samples(const struct metric *metric, const struct gpu_readings *gpu, FILE *out)
{
    const void *field = (const char *)gpu + metric->offset;
    if (metric->kind == GAUGE_BY_PHASE)
        for (int phase = 0; phase < PHASE_COUNT; phase++)
            write_sample(metric->name, gpu, phase_names[phase], ((const uint64_t *)field)[phase],
                         out);
    else
        write_sample(metric->name, gpu, NULL,
                     metric->kind == SWITCH ? *(const bool *)field : *(const uint64_t *)field, out);
}

void exposition_write(const struct readings *readings, FILE *out)
{
    write_head("up", "1 if a process is being traced.", "gauge", out);
    fprintf(out, "vlmtrace_up %d\n", readings->is_tracing);
    for (const struct metric *metric = metrics; metric < metrics + COUNT(metrics); metric++) {
        write_head(metric->name, metric->help, metric->kind == COUNTER ? "counter" : "gauge", out);
        for (size_t i = 0; i < readings->count; i++)
            if (readings->gpus[i].is_followed || metric->kind == COUNTER)
                write_samples(metric, &readings->gpus[i], out);
    }
}
