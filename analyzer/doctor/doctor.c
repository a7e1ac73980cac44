/* Prints the entries, and runs other programs for the checks. */
#include "analyzer/doctor/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyzer/launcher/preload.h"
#include "analyzer/render/terminal.h"
#include "common/settings/settings.h"

enum {
    PATIENCE_S = 90,
    EXIT_NOT_STARTED = 127,
    TEXT_COLUMN = 29,
};

static bool has_failed;

void doctor_say(enum health health, const char *subject, const char *layout, ...)
{
    static const char *const words[] = {"ok", "--", "warning", "FAILED"};
    static const enum ink inks[] = {INK_PLAIN, INK_FAINT, INK_BOLD, INK_ALARM};
    char text[2048];
    va_list args;
    va_start(args, layout);
    vsnprintf(text, sizeof text, layout, args);
    va_end(args);
    paragraph_in(inks[health], stdout, format("%-8s%-*s ", words[health], TEXT_COLUMN - 9, subject),
                 TEXT_COLUMN, keep_clean(text, strlen(text)));
    fflush(stdout);
    has_failed |= health == HEALTH_FAILED;
}

bool doctor_has_failed(void)
{
    return has_failed;
}

static _Noreturn void become(char *const *argv, const char *folder, int output)
{
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    unsetenv(settings[SETTING_LAUNCH].variable);
    if (folder) {
        setenv(settings[SETTING_DIR].variable, folder, 1);
        setenv(settings[SETTING_QUIET].variable, "1", 1);
        preload_add();
    }
    alarm(PATIENCE_S);
    execvp(argv[0], argv);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
    _exit(EXIT_NOT_STARTED);
}

text_list doctor_run(char *const *argv, const char *folder, const char **trouble)
{
    text_list lines = {0};
    int ends[2], status = 0;
    pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : fork();
    if (child < 0)
        die(EXIT_UNREADABLE, "cannot start %s: %s", argv[0], strerror(errno));
    if (!child)
        become(argv, folder, ends[1]);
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
