/* Moves the terminal's foreground between two process groups. */
#include "analyzer/launcher/foreground.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

bool foreground_is_whole_job(void)
{
    return getpgrp() == getpid() && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

int foreground_open(void)
{
    return open("/dev/tty", O_RDONLY | O_CLOEXEC);
}

bool foreground_is_heir(pid_t command)
{
    return getpgrp() == getpid() && getpgid(command) == command;
}

bool foreground_hand_on(int terminal, pid_t command)
{
    if (terminal < 0 || !foreground_is_heir(command) || tcgetpgrp(terminal) != getpgrp() ||
        tcsetpgrp(terminal, command))
        return false;
    kill(-command, SIGCONT); /* it may have tried to read already */
    return true;
}

void foreground_close(int terminal, pid_t command)
{
    if (terminal < 0)
        return;
    if (tcgetpgrp(terminal) == command)
        tcsetpgrp(terminal, getpgrp());
    close(terminal);
}
