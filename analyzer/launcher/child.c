/* fork and exec. */
#include "analyzer/launcher/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/launcher/preload.h"
#include "common/settings/settings.h"

enum {
    PATIENCE_S = 90
};

pid_t child_fork(void)
{
    pid_t parent = getpid(), child = fork();
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent) /* too late for that */
            raise(SIGKILL);
    }
    return child;
}

void child_kill(pid_t child)
{
    if (child > 0 && !kill(child, SIGKILL))
        waitpid(child, NULL, 0);
}

void child_become(char *const *argv)
{
    execvp(argv[0], argv);
    int error = errno;
    warn("cannot run %s: %s", argv[0], strerror(error));
    _exit(error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

/* Allocates nothing, since a supervisor must not fail once its command runs. Without /proc, it
 * finds only the standard three. */
void child_close_all_but(int one, int other)
{
    struct dirent64 entries[8];
    int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fd != one && fd != other && fd != folder)
            close(fd);
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)((const char *)entries + at);
            int fd = (int)strtol(entry->d_name, NULL, 10);
            if (fd > STDERR_FILENO && fd != one && fd != other && fd != folder)
                close(fd);
            at += entry->d_reclen;
        }
    }
    if (folder >= 0)
        close(folder);
}

static _Noreturn void become_captured(char *const *argv, const char *folder, int output)
{
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    unsetenv(settings[SETTING_LAUNCH].variable);
    if (folder) {
        setenv(settings[SETTING_DIR].variable, folder, 1);
        setenv(settings[SETTING_QUIET].variable, "1", 1);
        const char *trouble = preload_add();
        if (trouble) {
            warn("%s", trouble);
            _exit(EXIT_NOT_EXECUTABLE);
        }
    }
    alarm(PATIENCE_S);
    child_become(argv);
}

text_list child_capture(char *const *argv, const char *folder, const char **trouble)
{
    text_list lines = {0};
    int ends[2], status = 0;
    signal(SIGCHLD, SIG_DFL); /* if it is ignored, the status is lost */
    pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : child_fork();
    if (child < 0) {
        *trouble = format("it cannot be started: %s", strerror(errno));
        return lines;
    }
    if (!child)
        become_captured(argv, folder, ends[1]);
    close(ends[1]);
    FILE *output = need(fdopen(ends[0], "r"));
    for (char line[1024]; fgets(line, sizeof line, output);)
        *LIST_ADD(lines) = keep_clean(line, strcspn(line, "\n"));
    fclose(output);
    waitpid(child, &status, 0);

    const char *last = lines.count ? format(", after: %s", lines.items[lines.count - 1]) : "";
    *trouble = !status             ? NULL
               : WIFEXITED(status) ? format("it exited with %d%s", WEXITSTATUS(status), last)
               : WTERMSIG(status) == SIGALRM
                   ? format("it hung for %d s%s", PATIENCE_S, last)
                   : format("it died (%s)%s", strsignal(WTERMSIG(status)), last);
    return lines;
}
