/* Turns what the GPU's monitor and /proc say into records. */
#include "interpose/sampler/sample.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "interpose/base/state.h"
#include "interpose/facts/process_info.h"
#include "interpose/journal/journal.h"
#include "interpose/sampler/host_memory.h"

enum {
    MAX_PROCESSES = 128,
    HOST_STEP_BYTES = 64 << 20
};

struct sampled_gpu {
    struct visible_gpu visible;
    const struct gpu_monitor *monitor;
    bool is_looked_up;
    void *handle;
    uint64_t free_bytes, processes_hash;
};

struct sample_state {
    struct record host;
    uint32_t count;
    struct sampled_gpu gpus[];
};

static void record_visible(uint32_t device, const struct visible_gpu *gpu, uint64_t free_plus_one)
{
    JOURNAL(VLMT_VISIBLE, visible, device, gpu->total_bytes, gpu->uuid, gpu->name, free_plus_one);
}

struct sample_state *sample_begin(const struct gpu_monitor *monitor, const struct visible_gpu *gpus,
                                  uint32_t count)
{
    struct sample_state *state = calloc(1, sizeof *state + count * sizeof *state->gpus);
    for (uint32_t device = 0; state && device < count; device++) {
        state->gpus[state->count++] = (struct sampled_gpu){gpus[device], .monitor = monitor};
        record_visible(device, &gpus[device], 0);
    }
    return state;
}

void sample_repeat(struct sample_state *state)
{
    state->host = (struct record){0};
    for (uint32_t device = 0; device < state->count; device++)
        state->gpus[device].free_bytes = state->gpus[device].processes_hash = 0;
}

void sample_host(struct sample_state *state, bool is_asked)
{
    process_info_record_name();
    struct record now = host_read();
    bool has_moved = false;
    for (int i = 0; i < RECORD_MAX_FIELDS; i++)
        has_moved |= llabs((long long)(now.field[i] - state->host.field[i])) >= HOST_STEP_BYTES;
    if (has_moved || is_asked) {
        journal_append(&now);
        state->host = now;
    }
}

/* Some drivers list the thread that made the context. */
static uint32_t process_of(uint32_t listed, bool *exists)
{
    char path[64];
    size_t size;
    snprintf(path, sizeof path, "/proc/%u/status", listed);
    char *status = text_read_file(path, 1024, &size);
    const char *line = status ? strstr(status, "\nTgid:") : NULL;
    uint32_t pid = line ? (uint32_t)strtoul(line + strlen("\nTgid:"), NULL, 10) : listed;
    *exists &= line != NULL;
    free(status);
    return pid;
}

/* In a container NVML may give the host's pids. They would name the wrong processes, and this one
 * would count as a stranger; so the list is used only if this process is in it. One that could
 * not make a context is in no list, and must settle for all the pids existing. */
static void sample_processes(struct sampled_gpu *gpu, uint32_t device, bool has_no_context)
{
    struct gpu_process list[MAX_PROCESSES];
    int count = gpu->monitor->read_processes(gpu->handle, list, MAX_PROCESSES), others = 0;
    bool has_self = false, all_exist = true;
    uint64_t hash = 1;
    for (int i = 0; i < count; i++) {
        list[i].pid = process_of(list[i].pid, &all_exist);
        if (list[i].pid == (uint32_t)getpid()) {
            has_self = true;
        } else {
            hash = hash_mix(hash_mix(hash, list[i].pid), list[i].bytes);
            list[others++] = list[i];
        }
    }
    has_self |= has_no_context && all_exist;
    hash = has_self ? hash : 2 * (uint64_t)count;
    if (count <= 0 || hash + has_self == gpu->processes_hash)
        return;
    gpu->processes_hash = hash + has_self;

    for (int i = 0; has_self && i < others; i++) {
        char *name = process_info_name_of((pid_t)list[i].pid);
        journal_append(&(struct record){.type = VLMT_NEIGHBOUR,
                                        .neighbour = {device, list[i].pid, list[i].bytes},
                                        .text = name,
                                        .text_bytes = name ? strlen(name) : 0});
        free(name);
    }
    JOURNAL(VLMT_NEIGHBOURS, neighbours, device, has_self, (uint64_t)count);
}

/* A reading that overlaps one of the program's own calls could be from either side of it. */
static void sample_free(struct sampled_gpu *gpu, uint32_t device, bool is_urgent)
{
    uint64_t free_bytes, activity = state_call_activity();
    if ((!activity && !is_urgent) || !gpu->monitor->read_free(gpu->handle, &free_bytes) ||
        free_bytes == gpu->free_bytes || free_bytes > gpu->visible.total_bytes)
        return;
    struct record record = {VLMT_READING,
                            .reading = {device, free_bytes, gpu->visible.total_bytes, 0, true}};
    if (state_call_activity() == activity) {
        journal_append(&record);
        gpu->free_bytes = free_bytes;
    }
}

void sample_gpus(struct sample_state *state, uint64_t watched, bool is_asked, bool has_no_context)
{
    for (uint32_t device = 0; device < state->count; device++) {
        struct sampled_gpu *gpu = &state->gpus[device];
        bool is_watched = watched >> device & 1;
        if (!gpu->is_looked_up)
            gpu->handle = gpu->monitor->find_device(gpu->visible.uuid_text);
        gpu->is_looked_up = true;

        uint64_t free_bytes;
        if (gpu->handle && is_watched) {
            sample_processes(gpu, device, has_no_context);
            if (!is_asked || has_no_context) /* else whoever asked has a reading of their own */
                sample_free(gpu, device, has_no_context);
        } else if (gpu->handle && is_asked && gpu->monitor->read_free(gpu->handle, &free_bytes)) {
            record_visible(device, &gpu->visible, free_bytes + 1);
        }
    }
}
