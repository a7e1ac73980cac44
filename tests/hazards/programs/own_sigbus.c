/* Has a use of its own for SIGBUS, and prints what it sees, which the tracer must not change. */
#include "../../preload/programs/scenario.h"
#include "hazard.h"
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

static sigjmp_buf escape;
static volatile sig_atomic_t calls, code, has_address, has_mask;
static volatile char *page;

static void with_info(int number, siginfo_t *info, void *unused)
{
    (void)number, (void)unused;
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    calls++;
    code = info->si_code;
    has_address = info->si_addr == page;
    has_mask = sigismember(&mask, SIGUSR1);
    siglongjmp(escape, 1);
}

static void plain(int number)
{
    calls += number == SIGBUS;
}

static void fault(void)
{
    page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    REQUIRE(page != MAP_FAILED);
    fflush(stdout);
    if (!sigsetjmp(escape, 1))
        (void)*page;
}

/* Then writes to it, at once. */
static void truncate_trace(void)
{
    DIR *folder = opendir("traces");
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (strstr(entry->d_name, ".vlmt"))
            close(openat(dirfd(folder), entry->d_name, O_WRONLY | O_TRUNC));
    if (folder)
        closedir(folder);
    MUST(cuMemFree(allocate(512)));
}

static void install_and_show(int flags)
{
    struct sigaction action = {.sa_sigaction = with_info, .sa_flags = SA_SIGINFO | flags}, old;
    sigaddset(&action.sa_mask, SIGUSR1);
    MUST(sigaction(SIGBUS, &action, &old));
    fact(old.sa_handler == SIG_DFL, "was_default");
    MUST(sigaction(SIGBUS, NULL, &old));
    fact(old.sa_sigaction == with_info, "is_own");
}

static void fault_and_show(void)
{
    truncate_trace();
    fact(calls, "calls_before");
    fault();
    fact(calls, "calls");
    fact(code, "code");
    fact(has_address, "has_address");
    fact(has_mask, "has_mask");
}

static void handler_first(void)
{
    install_and_show(0);
    begin();
    fault_and_show();
}

static void handler_later(void)
{
    begin();
    install_and_show(0);
    fault_and_show();
}

static void handler_once(void)
{
    begin();
    install_and_show((int)SA_RESETHAND);
    fault_and_show();
    fault();
}

static void by_signal(void)
{
    begin();
    fact(signal(SIGBUS, plain) == SIG_DFL, "was_default");
    truncate_trace();
    raise(SIGBUS);
    fact(calls, "calls");
    fact(signal(SIGBUS, SIG_DFL) == plain, "was_own");
}

static void no_handler(void)
{
    begin();
    truncate_trace();
    fault();
}

static void sent(void)
{
    begin();
    kill(getpid(), SIGBUS);
    pause();
}

static void sent_while_blocked(void)
{
    sigset_t set;
    begin();
    sigemptyset(&set);
    sigaddset(&set, SIGBUS);
    MUST(sigprocmask(SIG_BLOCK, &set, NULL));
    kill(getpid(), SIGBUS);
    truncate_trace();
    fact(sigtimedwait(&set, NULL, &(struct timespec){0}), "pending");
}

static void ignored_by_a_child(void)
{
    begin();
    signal(SIGBUS, SIG_IGN);
    truncate_trace();
    fact(system("kill -BUS $$"), "status"); // NOLINT(cert-env33-c)
}

static void in_a_child(void)
{
    begin();
    install_and_show(0);
    fflush(stdout);
    pid_t child = fork();
    if (!child) {
        fault();
        _exit(calls);
    }
    fact(status_of(child), "status");
}

/* As ctypes would call it. The tracer has a second to notice. */
static void behind_its_back(void)
{
    begin();
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    ((sighandler_t(*)(int, sighandler_t))dlsym(libc, "signal"))(SIGBUS, plain);
    sleep(1);
    truncate_trace();
    raise(SIGBUS);
    fact(calls, "calls");
}

MAIN_OF_SCENARIOS(SCENARIO(handler_first), SCENARIO(handler_later), SCENARIO(handler_once),
                  SCENARIO(by_signal), SCENARIO(no_handler), SCENARIO(sent),
                  SCENARIO(sent_while_blocked), SCENARIO(ignored_by_a_child), SCENARIO(in_a_child),
                  SCENARIO(behind_its_back))
