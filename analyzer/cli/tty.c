/* The alternate screen, keys without echo, and signals. */
#include "analyzer/cli/tty.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "analyzer/base/error.h"
#include "common/base/text.h"

/* Long lines are cut, not wrapped, while it is open. */
static const char entrance[] = "\033[?1049h\033[?25l\033[?7l",
                  way_out[] = "\033[?7h\033[?25h\033[?1049l";

static struct termios original;
static bool has_keys;
static volatile sig_atomic_t is_open;

static void send(const char *text)
{
    if (write(STDOUT_FILENO, text, strlen(text)) < 0)
        is_open = false;
}

static void enter(void)
{
    struct termios raw = original;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    raw.c_cc[VMIN] = 1;
    if (has_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    is_open = true;
    send(entrance);
}

void tty_close(void)
{
    if (!is_open)
        return;
    is_open = false;
    send(way_out);
    if (has_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &original);
}

static void on_signal(int number)
{
    if (number == SIGWINCH)
        return;
    tty_close();
    if (number != SIGTSTP)
        signal(number, SIG_DFL);
    raise(number == SIGTSTP ? SIGSTOP : number);
    if (number == SIGTSTP)
        enter();
}

void tty_open(void)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH};
    has_keys = !tcgetattr(STDIN_FILENO, &original);
    for (size_t i = 0; i < COUNT(numbers); i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
                  NULL);
    error_set_clean_up(tty_close);
    enter();
}

size_t tty_lines(void)
{
    struct winsize size;
    return !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_row ? size.ws_row : 24;
}

void tty_show(const char *text, const char *footer)
{
    size_t lines = tty_lines();
    fputs("\033[H", stdout);
    for (size_t line = 1, length; *text && line < lines; line++, text += length + !!text[length]) {
        length = strcspn(text, "\n");
        printf("\033[K%.*s\n", (int)length, text);
    }
    printf("\033[0m\033[J\033[%zuH%s%s", lines, footer,
           *text ? " A taller window shows more." : "");
    fflush(stdout);
}

bool tty_wait(int milliseconds)
{
    struct pollfd keys = {has_keys ? STDIN_FILENO : -1, POLLIN, 0};
    char key;
    return poll(&keys, 1, milliseconds) <= 0 ||
           (read(STDIN_FILENO, &key, 1) == 1 && key != 'q' && key != 'Q' && key != '\004');
}
