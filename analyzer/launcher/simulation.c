/* A keeper stands between this process and the command. It adopts whatever the command leaves
 * behind, and clears up once the command ends or its line to this process closes, as that does
 * even on SIGKILL. */
#include "analyzer/launcher/simulation.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/launcher/child.h"
#include "analyzer/launcher/preload.h"
#include "common/base/text.h"

enum {
    LOOK_MS = 20,
    GRACE_MS = 20 * 1000,
};

static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};

/* A byte on the line starts the command, and a second asks it to end. */
static volatile sig_atomic_t keeper, line = -1;
static LIST(pid_t) neighbours;

const char *simulation_why_missing(void)
{
    return !preload_find() ? preload_why_missing()
           : !simulation_home()
               ? format("the simulator, vlmtrace-sim, is not beside %s", preload_find())
               : NULL;
}

static _Noreturn void become_command(const struct simulation *simulation, const char *self)
{
    const char *trouble = simulation_enter(simulation);
    if (trouble) {
        warn("%s", trouble);
        _exit(EXIT_NOT_EXECUTABLE);
    }
    const char **words = keep_zeroed(simulation->command.count + 4, sizeof *words);
    memcpy(words, (const char *[]){self, "run", "--"}, 3 * sizeof *words);
    memcpy(words + 3, simulation->command.items, simulation->command.count * sizeof *words);
    child_become((char *const *)words);
}

static pid_t parent_of(const char *pid)
{
    size_t size;
    char *status = text_read_file(format("/proc/%s/stat", pid), 1024, &size);
    const char *name_end = status ? strrchr(status, ')') : NULL;
    pid_t parent = name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
    free(status);
    return parent;
}

/* A child's own children become the keeper's when it dies. */
static void kill_all_children(void)
{
    while (waitpid(-1, NULL, WNOHANG) >= 0) {
        DIR *processes = opendir("/proc");
        if (!processes)
            return;
        for (const struct dirent *entry; (entry = readdir(processes));) {
            pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
            if (pid > 0 && parent_of(entry->d_name) == getpid())
                child_kill(pid);
        }
        closedir(processes);
    }
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

static void watch(pid_t command, int socket)
{
    char byte;
    for (int left_ms = -1; left_ms && !waitpid(command, NULL, WNOHANG);) {
        left_ms -= left_ms > 0 ? LOOK_MS : 0;
        if (poll(&(struct pollfd){socket, POLLIN, 0}, 1, LOOK_MS) <= 0)
            continue;
        if (read(socket, &byte, 1) != 1)
            return;
        kill(command, SIGTERM);
        left_ms = GRACE_MS;
    }
}

static _Noreturn void be_keeper(const struct simulation *simulation, int socket, int log)
{
    const char *self = keep(realpath("/proc/self/exe", NULL));
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    char byte;
    pid_t command = read(socket, &byte, 1) == 1 ? child_fork() : -1;
    if (!command)
        become_command(simulation, self);
    if (command > 0)
        watch(command, socket);
    kill_all_children();
    nftw(simulation_scratch(simulation), remove_one, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    _exit(0);
}

/* Safe in a signal handler. */
static void end_keeper(void)
{
    if (line >= 0)
        shutdown(line, SHUT_RDWR);
    while (keeper > 0 && waitpid(keeper, NULL, 0) < 0 && errno == EINTR)
        continue;
    if (line >= 0)
        close(line);
    keeper = 0;
    line = -1;
}

static void end_with_keeper(int number)
{
    end_keeper();
    signal(number, SIG_DFL);
    raise(number);
}

static void handle_endings(sighandler_t handler)
{
    for (size_t i = 0; i < COUNT(endings); i++)
        if (signal(endings[i], handler) == SIG_IGN)
            signal(endings[i], SIG_IGN);
}

const char *simulation_start(const struct simulation *simulation)
{
    int ends[2];
    int log = open(format("%s/engine.log", simulation->folder),
                   O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0 || mkdir(simulation_scratch(simulation), 0700) ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return format("cannot write in %s: %s", simulation->folder, strerror(errno));
    signal(SIGCHLD, SIG_DFL);
    fflush(NULL);
    pid_t child = fork();
    if (!child) {
        close(ends[0]);
        be_keeper(simulation, ends[1], log);
    }
    close(log);
    close(ends[1]);
    line = ends[0];
    keeper = child;
    handle_endings(end_with_keeper);
    return child < 0 ? format("cannot start a process: %s", strerror(errno)) : NULL;
}

static bool take_memory(unsigned gpu, uint64_t bytes)
{
    void *driver = dlopen(format("%s/libcuda.so.1", simulation_home()), RTLD_NOW), *context;
    if (!driver)
        return false;
    int (*start)(unsigned) = dlsym(driver, "cuInit");
    int (*create)(void **, unsigned, int) = dlsym(driver, "cuCtxCreate_v2");
    int (*take)(size_t) = dlsym(driver, "sim_take_overhead");
    return !start(0) && !create(&context, 0, (int)gpu) && !take(bytes);
}

bool simulation_add_neighbour(const struct simulation *simulation, unsigned gpu, uint64_t bytes)
{
    int ends[2];
    char byte = 0;
    pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : child_fork();
    if (child < 0)
        return false;
    if (!child) {
        handle_endings(SIG_DFL);
        child_close_all_but(ends[1], STDERR_FILENO);
        prctl(PR_SET_NAME, "a neighbour");
        simulation_set_gpus(simulation);
        setenv("SIM_CONTEXT_MIB", "0", 1);
        if (take_memory(gpu, bytes) && write(ends[1], &byte, 1) == 1)
            pause();
        _exit(0);
    }
    *LIST_ADD(neighbours) = child;
    close(ends[1]);
    bool has_taken = read(ends[0], &byte, 1) == 1;
    close(ends[0]);
    return has_taken;
}

void simulation_go(void)
{
    send(line, "", 1, MSG_NOSIGNAL);
}

bool simulation_wait(unsigned milliseconds)
{
    return poll(&(struct pollfd){line, POLLIN, 0}, 1, (int)milliseconds) <= 0;
}

void simulation_stop(void)
{
    send(line, "", 1, MSG_NOSIGNAL);
    simulation_wait(2 * GRACE_MS);
    end_keeper();
    handle_endings(SIG_DFL);
    FOR_EACH (neighbour, neighbours)
        child_kill(*neighbour);
    neighbours.count = 0;
}
