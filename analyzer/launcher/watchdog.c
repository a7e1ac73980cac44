/* The watchdog's process, and the questions put to it. */
#include "analyzer/launcher/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "analyzer/launcher/child.h"

enum {
    /* A service manager signals each process in turn, so the watchdog's may be a little late. */
    LATE_NS = 30 * 1000 * 1000,
    PATIENCE_MS = 1000,
    LOOK_MS = 100,
};

/* A question comes back as its answer. */
struct message {
    unsigned question; /* counts from 1; 0 only sets the waking */
    int signal, code;
    pid_t sender;
    bool is_waking, has_seen;
};

/* Under its parent's name, `pkill vlmtrace` would look like a signal to the group. */
static void change_name(char *const *argv)
{
    static const char name[] = "signal-watchdog";
    while (argv[1])
        argv++;
    size_t size = (size_t)(*argv + strlen(*argv) - program_invocation_name);
    strncpy(program_invocation_name, name, size);
    prctl(PR_SET_NAME, name);
}

/* One from another sender is left over from a time when only the children were signalled. */
static bool has_seen(const struct message *message)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, message->signal);
    for (siginfo_t own; sigtimedwait(&one, &own, &(struct timespec){.tv_nsec = LATE_NS}) > 0;)
        if (own.si_pid == message->sender && own.si_code == message->code)
            return true;
    return false;
}

static bool has_gone_on(pid_t process)
{
    char path[32], line[128] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", (int)process);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    const char *name_end = read(fd, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    close(fd);
    return name_end && strncasecmp(name_end, ") T", 3) != 0;
}

static _Noreturn void keep_watch(int socket, pid_t supervisor, pid_t command)
{
    for (struct message message = {0};;) {
        if (poll(&(struct pollfd){socket, POLLIN, 0}, 1, message.is_waking ? LOOK_MS : -1) < 1) {
            if (message.is_waking && has_gone_on(command))
                kill(supervisor, SIGCONT);
        } else if (recv(socket, &message, sizeof message, 0) != sizeof message) {
            kill(command, SIGKILL);
            _exit(0);
        } else if (message.question) {
            message.has_seen = has_seen(&message);
            send(socket, &message, sizeof message, MSG_NOSIGNAL);
        }
    }
}

struct watchdog watchdog_start(pid_t command, char *const *argv)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return (struct watchdog){0};
    pid_t supervisor = getpid(), pid = fork();
    if (!pid) {
        close(ends[0]);
        child_close_all_but(ends[1], -1);
        change_name(argv);
        keep_watch(ends[1], supervisor, command);
    }
    close(ends[1]);
    if (pid < 0)
        close(ends[0]);
    return (struct watchdog){pid < 0 ? 0 : pid, ends[0], 0};
}

void watchdog_stop(struct watchdog *watchdog)
{
    if (watchdog->pid) {
        child_kill(watchdog->pid);
        close(watchdog->socket);
    }
    *watchdog = (struct watchdog){0};
}

static bool tell(const struct watchdog *watchdog, const struct message *message)
{
    return watchdog->pid &&
           send(watchdog->socket, message, sizeof *message, MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

bool watchdog_saw(struct watchdog *watchdog, const siginfo_t *signal)
{
    struct message message = {++watchdog->questions, signal->si_signo, signal->si_code,
                              .sender = signal->si_pid};
    if (!tell(watchdog, &message))
        return false;
    /* An answer to an earlier question is one that came too late. */
    while (poll(&(struct pollfd){watchdog->socket, POLLIN, 0}, 1, PATIENCE_MS) == 1 &&
           recv(watchdog->socket, &message, sizeof message, 0) == sizeof message)
        if (message.question == watchdog->questions)
            return message.has_seen;
    return false;
}

void watchdog_set_waking(struct watchdog *watchdog, bool is_on)
{
    tell(watchdog, &(struct message){.is_waking = is_on});
}
