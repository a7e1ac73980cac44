/* Learns who this process is, and records it. */
#include "interpose/facts/process_info.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/base/hash.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/engines/engines.h"
#include "common/settings/redact.h"
#include "common/settings/settings.h"
#include "interpose/facts/arguments.h"
#include "interpose/journal/journal.h"

struct launch process_info_join_launch(bool is_needed)
{
    /* A hook can run before the constructor, which alone is given argv. */
    struct arguments own = arguments_of(0);
    launch_join(own.count ? own.count : 1, own.count ? own.words : &program_invocation_name,
                is_needed);
    arguments_free(&own);
    const char *value = setting_text(SETTING_LAUNCH);
    return launch_parse(value ? strdup(value) : NULL); // NOLINT: kept for the life of the process
}

void process_info_record_fact(const char *key, const char *value)
{
    char *text;
    if (asprintf(&text, "%s=%s", key, value) >= 0) {
        journal_append_text(VLMT_INFO, text);
        free(text);
    }
}

/* setproctitle puts the title where argv was, and it may run on into arguments. */
char *process_info_name_of(pid_t pid)
{
    char path[64] = "/proc/self/cmdline";
    if (pid)
        snprintf(path, sizeof path, "/proc/%d/cmdline", (int)pid);
    size_t size;
    char *line = text_read_file(path, 512, &size);
    if (line) {
        line[strcspn(line, " \t\r\n=?\"'")] = '\0';
        const char *name = text_base_name(line);
        memmove(line, name, strlen(name) + 1);
    }
    return line;
}

static _Atomic uint64_t recorded_name;

void process_info_record_name(void)
{
    char *found = process_info_name_of(0);
    const char *name = found && *found ? found : program_invocation_short_name;
    uint64_t hash = hash_bytes(name, strlen(name));
    if (atomic_exchange(&recorded_name, hash) != hash)
        process_info_record_fact("name", name);
    free(found);
}

static void record_variables(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        char *safe = engine_name_is_variable(*entry) ? redact_assignment(*entry) : NULL;
        if (safe)
            process_info_record_fact("env", safe);
        free(safe);
    }
}

static void record_checksum_of(const char *name, size_t length)
{
    char text[32];
    snprintf(text, sizeof text, "%zu %08x", length, record_checksum(name, length));
    if (length > 1)
        process_info_record_fact("private", text);
}

/* Lets the analyzer find these in what is to be shared, wherever it is run, without adding them to
 * the trace. /data/ann.lee, CORP\ann.lee and ann.lee@corp.example are also "ann" and "lee". */
static void record_private_names(void)
{
    static const char *const variables[] = {"HOME", "USER", "LOGNAME", "SUDO_USER"};
    for (size_t i = 0; i < COUNT(variables); i++) {
        const char *value = getenv(variables[i]);
        if (!value)
            continue;
        const char *own = value;
        for (const char *at = value; *at; at++)
            if (strchr("/\\", *at) && at[strspn(at, "/\\")])
                own = at + 1;
        record_checksum_of(value, strlen(value));
        for (const char *end = own + strcspn(own, "@/"); own < end; own += strcspn(own, ".@/") + 1)
            if (own != value || own[strcspn(own, ".@/")])
                record_checksum_of(own, strcspn(own, ".@/"));
    }
}

void process_info_record(const char *command)
{
    struct utsname system;
    process_info_record_fact("tracer", VLMTRACE_VERSION);
    if (!uname(&system))
        process_info_record_fact("host", system.nodename);
    process_info_record_fact("command", command);
    recorded_name = 0;
    process_info_record_name();
    record_variables();
    record_private_names();
}
