/* Variables put the simulator in the driver's place, and move the caches. A filter of system calls
 * keeps the real driver from a program that drops those variables. */
#include "analyzer/launcher/simulation_environment.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "analyzer/launcher/preload.h"
#include "common/base/text.h"
#include "common/settings/settings.h"

/* Engines put sockets in TMPDIR, and a socket's whole path has at most 107 bytes. */
enum {
    MOST_SCRATCH_LENGTH = 60
};

/* What is compiled or tuned on a GPU that computes nothing must not be found by a real run. */
static const char *const caches[] = {"XDG_CACHE_HOME",
                                     "CUDA_CACHE_PATH",
                                     "TRITON_HOME",
                                     "TRITON_CACHE_DIR",
                                     "TORCHINDUCTOR_CACHE_DIR",
                                     "TORCH_EXTENSIONS_DIR",
                                     "PYTORCH_KERNEL_CACHE_PATH",
                                     "FLASHINFER_WORKSPACE_BASE",
                                     "FLASHINFER_CUBIN_DIR",
                                     "CUTE_DSL_CACHE_DIR",
                                     "DG_JIT_CACHE_DIR",
                                     "TILELANG_CACHE_DIR",
                                     "TVM_FFI_CACHE_DIR",
                                     "CUPY_CACHE_DIR",
                                     "OUTLINES_CACHE_DIR",
                                     "VLLM_CACHE_ROOT",
                                     "VLLM_CONFIG_ROOT",
                                     "SGLANG_CACHE_DIR",
                                     "SGLANG_DG_CACHE_DIR"};

/* Downloads and packages stay where they are, though the folders above them move. */
static const struct {
    const char *variable, *path;
    bool is_in_cache;
} kept_places[] = {{"HF_HOME", "huggingface", true},   {"TORCH_HOME", "torch", true},
                   {"LLAMA_CACHE", "llama.cpp", true}, {"MODELSCOPE_CACHE", "modelscope/hub", true},
                   {"UV_CACHE_DIR", "uv", true},       {"PYTHONUSERBASE", ".local", false}};

static const char *const usual_variables[][2] = {
    {"DO_NOT_TRACK", "1"},        {"GLOO_SOCKET_IFNAME", "lo"}, {"VLLM_HOST_IP", "127.0.0.1"},
    {"VLLM_NO_USAGE_STATS", "1"}, {"PYTHONUNBUFFERED", "1"},    {"NO_COLOR", "1"}};

const char *simulation_home(void)
{
    const char *library = preload_find();
    const char *home =
        library ? format("%.*svlmtrace-sim", (int)(text_base_name(library) - library), library)
                : NULL;
    return home && !access(format("%s/redirect.so", home), R_OK) ? home : NULL;
}

const char *simulation_scratch(const struct simulation *simulation)
{
    return format("%s/scratch", simulation->folder);
}

static const char *made(const char *parent, const char *name)
{
    const char *path = format("%s/%s", parent, name);
    mkdir(path, 0700);
    return path;
}

static void put_first(const char *variable, const char *entry)
{
    const char *rest = getenv(variable);
    setenv(variable, rest && *rest ? format("%s:%s", entry, rest) : entry, 1);
}

void simulation_set_gpus(const struct simulation *simulation)
{
    for (size_t i = 0; environ[i];)
        if (text_matches("SIM_*=*|CUDA_VISIBLE_DEVICES=*", environ[i]))
            unsetenv(format("%.*s", (int)strcspn(environ[i], "="), environ[i]));
        else
            i++;
    setenv("SIM_BOOKS", format("%s/books", simulation_scratch(simulation)), 1);
    FOR_EACH (entry, simulation->variables)
        putenv(keep(strdup(*entry)));
}

static void move_caches(const struct simulation *simulation)
{
    const char *home = getenv("HOME"), *cache = getenv("XDG_CACHE_HOME");
    const char *scratch = simulation_scratch(simulation);
    home = home ? home : "";
    cache = cache && *cache ? cache : format("%s/.cache", home);
    for (size_t i = 0; i < COUNT(kept_places) && *home; i++)
        setenv(kept_places[i].variable,
               format("%s/%s", kept_places[i].is_in_cache ? cache : home, kept_places[i].path), 0);
    for (size_t i = 0; i < COUNT(caches); i++)
        setenv(caches[i], made(scratch, caches[i]), 1);
    if (!simulation->has_own_home)
        return;
    setenv("HOME", made(scratch, "home"), 1);
    if (strlen(scratch) <= MOST_SCRATCH_LENGTH)
        setenv("TMPDIR", made(scratch, "tmp"), 1);
}

/* NVIDIA's driver is reached by ioctls of type 'F', and on WSL of type 'G'. */
static bool forbid_real_gpus(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xfe00),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 'F' << 8, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT(steps), steps};
    return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
           !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0);
}

const char *simulation_enter(const struct simulation *simulation)
{
    const char *home = simulation_home(), *scratch = simulation_scratch(simulation);
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++)
        if (setting != SETTING_RULES)
            unsetenv(settings[setting].variable);
    setenv(settings[SETTING_DIR].variable, format("%s/traces", simulation->folder), 1);
    setenv(settings[SETTING_QUIET].variable, "1", 1);
    for (size_t i = 0; i < COUNT(usual_variables); i++)
        setenv(usual_variables[i][0], usual_variables[i][1], 1);
    move_caches(simulation);
    simulation_set_gpus(simulation);

    /* The loader's lists split at spaces, which the folder of an installation may have. */
    const char *link = format("%s/vlmtrace-sim", scratch);
    if (strchr(home, ' ') && !symlink(home, link))
        home = link;
    setenv("SIM_HOME", home, 1);
    setenv("SIM_LIBRARIES", made(scratch, "stubs"), 1);
    setenv("TRITON_LIBCUDA_PATH", home, 1);
    put_first("LD_AUDIT", format("%s/redirect.so", home));
    put_first("LD_PRELOAD", format("%s/guard.so", home));
    put_first("PYTHONPATH", format("%s/python", home));
    if (strpbrk(home, " :"))
        return format("the simulator cannot be loaded from a path with a space or a colon: %s",
                      home);
    /* Where there is no device, there is nothing to forbid. */
    if (!forbid_real_gpus() && (!access("/dev/nvidiactl", F_OK) || !access("/dev/dxg", F_OK)))
        return format("cannot shut off this machine's own GPUs: %s", strerror(errno));
    return NULL;
}
