/* Learns who this process is, and records it. */
#include "interpose/facts/process_info.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/settings/redact.h"
#include "common/settings/settings.h"
#include "interpose/journal/journal.h"

/* Each command that one of these starts is a launch of its own, so restarts do not merge. */
static const char wrappers[] =
    "sh|bash|dash|zsh|ash|ksh|fish|csh|tcsh|busybox|env|sudo|su|runuser|gosu|su-exec|nohup|setsid|"
    "timeout|time|nice|ionice|chrt|taskset|numactl|stdbuf|unshare|flock|xargs|watch|make|script|"
    "tini|tini-static|docker-init|dumb-init|catatonit|supervisord|runsv|s6-supervise|systemd|sshd|"
    "tmux*|screen|strace|ltrace|gdb|perf|uv|uvx|pixi|conda|mamba|micromamba|vlmtrace";

/* Only these reach the trace. Whole prefixes such as VLLM_ would let keys in. */
static const char recorded_variables[] =
    "CUDA_VISIBLE_DEVICES=*|CUDA_MODULE_LOADING=*|CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=*|"
    "PYTORCH_ALLOC_CONF=*|PYTORCH_CUDA_ALLOC_CONF=*|PYTORCH_NO_CUDA_MEMORY_CACHING=*|"
    "RANK=*|LOCAL_RANK=*|WORLD_SIZE=*|NCCL_CUMEM_ENABLE=*|NCCL_BUFFSIZE=*|"
    "GGML_CUDA_ENABLE_UNIFIED_MEMORY=*|GGML_CUDA_NO_PINNED=*|GGML_CUDA_DISABLE_GRAPHS=*|"
    "LLAMA_ARG_CTX_SIZE=*|LLAMA_ARG_N_GPU_LAYERS=*|LLAMA_ARG_BATCH=*|LLAMA_ARG_UBATCH=*|"
    "OLLAMA_CONTEXT_LENGTH=*|OLLAMA_NUM_PARALLEL=*|OLLAMA_KV_CACHE_TYPE=*|"
    "OLLAMA_FLASH_ATTENTION=*|OLLAMA_GPU_OVERHEAD=*|"
    "VLLM_USE_V1=*|VLLM_USE_V2_MODEL_RUNNER=*|VLLM_ATTENTION_BACKEND=*|"
    "HF_DEACTIVATE_ASYNC_LOAD=*|HF_ENABLE_PARALLEL_LOADING=*";

enum {
    MAX_ARGUMENT_BYTES = 32 << 10
};

/* A script's process has its interpreter's argv[0], but its own name in comm. */
static bool is_wrapper(void)
{
    size_t size;
    char *name = text_read_file("/proc/self/comm", 32, &size);
    if (name)
        name[strcspn(name, "\n")] = '\0';
    const char *program = program_invocation_short_name;
    bool is_listed = text_matches(wrappers, program + (*program == '-' /* a login shell */)) ||
                     (name && text_matches(wrappers, name));
    free(name);
    return is_listed;
}

/* A hook can run before the constructor, which alone is given argv. */
static void begin_launch(void)
{
    size_t size = 0;
    char *line = text_read_file("/proc/self/cmdline", MAX_ARGUMENT_BYTES, &size);
    char **argv = line ? calloc(size + 1, sizeof *argv) : NULL;
    int argc = 0;
    for (size_t at = 0; argv && at < size; at += strlen(line + at) + 1)
        argv[argc++] = line + at;
    if (argc && size == MAX_ARGUMENT_BYTES)
        argv[argc - 1] = "..."; /* cut short, a secret in it might not be recognised */
    launch_begin(argc ? argc : 1, argc ? argv : &program_invocation_name);
    free(argv);
    free(line);
}

struct launch process_info_join_launch(bool is_needed)
{
    if (!launch_parse(setting_text(SETTING_LAUNCH)).root_pid && (is_needed || !is_wrapper()))
        begin_launch();
    const char *value = setting_text(SETTING_LAUNCH);
    return launch_parse(value ? strdup(value) : NULL); // NOLINT: kept for the life of the process
}

void process_info_record_fact(const char *key, const char *value)
{
    char *text;
    if (asprintf(&text, "%s=%s", key, value) >= 0) {
        journal_append_text(VLMT_INFO, text);
        free(text);
    }
}

/* setproctitle puts the title where argv was, and it may run on into arguments. */
char *process_info_name_of(pid_t pid)
{
    char path[64] = "/proc/self/cmdline";
    if (pid)
        snprintf(path, sizeof path, "/proc/%d/cmdline", (int)pid);
    size_t size;
    char *line = text_read_file(path, 512, &size);
    if (line) {
        line[strcspn(line, " ")] = '\0';
        const char *name = text_base_name(line);
        memmove(line, name, strlen(name) + 1);
    }
    return line;
}

static _Atomic uint64_t recorded_name;

void process_info_record_name(void)
{
    char *found = process_info_name_of(0);
    const char *name = found && *found ? found : program_invocation_short_name;
    uint64_t hash = hash_bytes(name, strlen(name));
    if (atomic_exchange(&recorded_name, hash) != hash)
        process_info_record_fact("name", name);
    free(found);
}

static void record_variables(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        char *safe = text_matches(recorded_variables, *entry) ? redact_text(*entry) : NULL;
        if (safe)
            process_info_record_fact("env", safe);
        free(safe);
    }
}

/* Lets `vlmtrace pack` find these in paths, wherever it is run, without adding them to the trace.
 */
static void record_private_names(void)
{
    static const char *const variables[] = {"HOME", "USER", "LOGNAME", "SUDO_USER"};
    for (size_t i = 0; i < COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        size_t length = value ? strlen(value) : 0;
        char text[32];
        snprintf(text, sizeof text, "%zu %08x", length, record_checksum(value, length));
        if (length > 1)
            process_info_record_fact("private", text);
    }
}

void process_info_record(const char *command)
{
    struct utsname system;
    process_info_record_fact("tracer", VLMTRACE_VERSION);
    if (!uname(&system))
        process_info_record_fact("host", system.nodename);
    process_info_record_fact("command", command);
    recorded_name = 0;
    process_info_record_name();
    record_variables();
    record_private_names();
}
