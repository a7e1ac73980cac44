/* Names a launch, and keeps the note of how it ended. */
#include "common/settings/launch.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/engines/command.h"
#include "common/format/record.h"
#include "common/settings/redact.h"
#include "common/settings/settings.h"

/* Every child carries the command in its environment, which the kernel limits. */
enum {
    MAX_COMMAND_BYTES = 4096,
    INNER_ID_DIGITS = 6
};

static void copy_id(char id[VLMT_LAUNCH_ID_SIZE], const char *text, size_t length)
{
    memset(id, 0, VLMT_LAUNCH_ID_SIZE);
    for (size_t i = 0; i < length && i < VLMT_LAUNCH_ID_SIZE - 1; i++)
        id[i] = (char)(text[i] > ' ' && text[i] <= '~' ? text[i] : '_');
    /* Long ids that differ only in their ends must not merge. */
    if (length >= VLMT_LAUNCH_ID_SIZE)
        snprintf(id + VLMT_LAUNCH_ID_SIZE - 10, 10, "~%08x", record_checksum(text, length));
}

struct launch launch_parse(const char *value)
{
    struct launch launch = {.command = ""};
    if (!value)
        return launch;
    const char *bar = strchrnul(value, '|');
    copy_id(launch.id, value, (size_t)(bar - value));
    char *end;
    long pid = *bar ? strtol(bar + 1, &end, 10) : 0;
    if (pid > 0 && *end == '|') {
        launch.root_pid = (pid_t)pid;
        launch.command = end + 1;
    }
    return launch;
}

bool launch_id_is_made_up(const char *id)
{
    static const char digits[] = "0123456789abcdef";
    if (strspn(id, digits) != LAUNCH_ID_DIGITS)
        return false;
    const char *rest = id + LAUNCH_ID_DIGITS;
    return !*rest || (*rest == '.' && strspn(rest + 1, digits) == INNER_ID_DIGITS &&
                      !rest[1 + INNER_ID_DIGITS]);
}

/* The length of the part of an id that an inner launch shares with the outer one. */
static size_t shared_length(const char *id)
{
    return launch_id_is_made_up(id) ? LAUNCH_ID_DIGITS : strlen(id);
}

bool launch_is_within(const char *id, const char *outer)
{
    return !strcmp(id, outer) ||
           (shared_length(id) == strlen(outer) && !strncmp(id, outer, strlen(outer)));
}

void launch_random_digits(char *out, size_t count)
{
    struct timespec now;
    uint64_t bits = 0;
    clock_gettime(CLOCK_REALTIME, &now);
    syscall(SYS_getrandom, &bits, sizeof bits, 1 /* GRND_NONBLOCK */);
    bits = hash_mix(hash_mix(bits, (uint64_t)now.tv_nsec), (uint64_t)getpid());
    snprintf(out, count + 1, "%016llx", (unsigned long long)bits);
}

static bool set_variable(const struct launch *launch)
{
    char *value;
    if (asprintf(&value, "%s|%d|%.*s%s", launch->id, (int)launch->root_pid, MAX_COMMAND_BYTES,
                 launch->command, strlen(launch->command) > MAX_COMMAND_BYTES ? "..." : "") < 0)
        return false;
    bool is_set = setting_set(SETTING_LAUNCH, value);
    free(value);
    return is_set;
}

bool launch_begin(int argc, char *const *argv)
{
    struct launch launch = launch_parse(setting_text(SETTING_LAUNCH));
    if (!*launch.id)
        launch_random_digits(launch.id, LAUNCH_ID_DIGITS);
    launch.root_pid = getpid();
    char *command = redact_command(argc, argv);
    launch.command = command;
    bool is_set = command && set_variable(&launch);
    free(command);
    return is_set;
}

/* How much a command tells of what will run on the GPU. */
enum telling {
    TELLS_NOTHING,
    TELLS_PROGRAM,
    TELLS_FLAGS,
    TELLS_ENGINE
};

static enum telling telling_of(const struct command_parts *command)
{
    return command->is_wrapper     ? TELLS_NOTHING
           : command->names_engine ? TELLS_ENGINE
           : command->engine       ? TELLS_FLAGS
                                   : TELLS_PROGRAM;
}

/* A worker's command says less than that of the program that started it. The root's own says
 * more than what was typed, which may turn out to be a shell script. */
static bool displaces(const struct command_parts *own, const struct command_parts *outer,
                      bool is_exec)
{
    enum telling telling = telling_of(own), outer_telling = telling_of(outer);
    if (own->engine && outer->engine && engine_builds_on(outer->engine, own->engine))
        return false;
    return telling > outer_telling || (telling == outer_telling && telling >= TELLS_FLAGS) ||
           (is_exec && outer_telling < TELLS_ENGINE);
}

void launch_join(int argc, char *const *argv, bool is_needed)
{
    struct launch launch = launch_parse(setting_text(SETTING_LAUNCH));
    struct command_parts own = command_read(argc, argv);
    if (!launch.root_pid && (is_needed || !own.is_wrapper))
        launch_begin(argc, argv);
    bool is_exec = launch.root_pid == getpid();
    if (!launch.root_pid || (own.is_wrapper && !is_exec))
        return;

    struct command_words inherited = command_split(launch.command);
    struct command_parts outer = command_read(inherited.count, inherited.words);
    free(inherited.words);
    char *command = displaces(&own, &outer, is_exec) ? redact_command(argc, argv) : NULL;
    if (!command)
        return;

    /* Ranks belong together, as do the commands that the user has given one id. */
    if (own.names_engine && !is_exec && !outer.is_launcher && launch_id_is_made_up(launch.id) &&
        strcmp(command, launch.command) != 0) {
        launch.id[LAUNCH_ID_DIGITS] = '.';
        launch_random_digits(launch.id + LAUNCH_ID_DIGITS + 1, INNER_ID_DIGITS);
        launch.root_pid = getpid();
    }
    launch.command = command;
    set_variable(&launch);
    free(command);
}

struct launch_tag launch_tag(const char *id)
{
    struct launch_tag tag;
    snprintf(tag.text, sizeof tag.text, "-%08x-", record_checksum(id, shared_length(id)));
    return tag;
}

/* opendir would allocate. */
static bool has_name_with(int folder, const char *part)
{
    _Alignas(struct dirent64) char entries[2048];
    for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            if (strstr(entry->d_name, part))
                return true;
            at += entry->d_reclen;
        }
    }
    return false;
}

int launch_format_status(char line[LAUNCH_STATUS_SIZE], const struct launch_status *status)
{
    int length = snprintf(line, LAUNCH_STATUS_SIZE, "%s %s %d%s", status->id,
                          status->signal ? "signal" : "exit",
                          status->signal ? status->signal : status->exit_status,
                          status->was_stopped      ? " stopped"
                          : status->sent_no_signal ? " sent-no-signal"
                                                   : "");
    return length + snprintf(line + length, LAUNCH_STATUS_SIZE - (size_t)length, " #%08x\n",
                             record_checksum(line, (size_t)length));
}

static void write_status(int folder, const char *tag, const struct launch_status *status)
{
    char name[64], random[9], line[LAUNCH_STATUS_SIZE];
    launch_random_digits(random, 8);
    snprintf(name, sizeof name, "launch%s%s" LAUNCH_STATUS_SUFFIX, tag, random);
    int length = launch_format_status(line, status);

    struct rlimit limit; /* a write past it would raise SIGXFSZ */
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < sizeof line)
        return;
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    setting_apply_mode(fd);
    if (write(fd, line, (size_t)length) != length)
        unlinkat(folder, name, 0);
    close(fd);
}

bool launch_write_status(const char *path, const struct launch_status *status)
{
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    struct launch_tag tag = launch_tag(status->id);
    bool has_trace = has_name_with(folder, tag.text);
    if (has_trace)
        write_status(folder, tag.text, status);
    close(folder);
    return has_trace;
}

/* Format 1 has no checksum. */
bool launch_parse_status(const char *line, struct launch_status *status)
{
    char how[8], *end;
    int at = 0;
    *status = (struct launch_status){0};
    if (sscanf(line, "%63[!-~] %7s %n", status->id, how, &at) != 2 ||
        !text_matches("exit|signal", how))
        return false;
    *(*how == 's' ? &status->signal : &status->exit_status) = (int)strtol(line + at, &end, 10);
    status->was_stopped = text_matches(" stopped*", end);
    end += status->was_stopped ? strlen(" stopped") : 0;
    status->sent_no_signal = text_matches(" sent-no-signal*", end);
    end += status->sent_no_signal ? strlen(" sent-no-signal") : 0;
    char check[16];
    snprintf(check, sizeof check, " #%08x", record_checksum(line, (size_t)(end - line)));
    const char *rest = strncmp(end, check, strlen(check)) ? end : end + strlen(check);
    return end > line + at && !rest[strspn(rest, "\r\n ")];
}
