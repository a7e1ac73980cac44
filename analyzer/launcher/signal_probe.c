/* The idle child, and the questions put to it. */
#include "analyzer/launcher/signal_probe.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* A service manager signals each process in turn, so the witness's may be a little late. */
    LATE_NS = 30 * 1000 * 1000,
    PATIENCE_MS = 1000
};

/* Under its parent's name, `pkill vlmtrace` would look like a signal to the group. */
static void change_name(char **argv)
{
    static const char name[] = "witness";
    while (argv[1])
        argv++;
    size_t size = (size_t)(*argv + strlen(*argv) - program_invocation_name);
    strncpy(program_invocation_name, name, size);
    prctl(PR_SET_NAME, name);
}

static _Noreturn void answer(int asker)
{
    for (char number; read(asker, &number, 1) == 1;) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        bool has_seen = sigtimedwait(&one, NULL, &(struct timespec){.tv_nsec = LATE_NS}) > 0;
        send(asker, &has_seen, 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

int witness_start(char **argv)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return -1;
    pid_t child = fork();
    close(ends[child != 0]);
    if (child)
        return ends[0];
    change_name(argv);
    answer(ends[1]);
}

bool witness_saw(int witness, int signal_number)
{
    char byte = (char)signal_number;
    return send(witness, &byte, 1, MSG_NOSIGNAL) == 1 &&
           poll(&(struct pollfd){witness, POLLIN, 0}, 1, PATIENCE_MS) == 1 &&
           read(witness, &byte, 1) == 1 && byte;
}
