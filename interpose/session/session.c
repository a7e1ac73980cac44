/* Starts, stops and ends the trace, and starts afresh in a forked child. */
#include "interpose/session/session.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/base/text.h"
#include "common/settings/launch.h"
#include "common/settings/settings.h"
#include "interpose/base/fork_gate.h"
#include "interpose/base/loader.h"
#include "interpose/base/os.h"
#include "interpose/cuda/driver.h"
#include "interpose/events/call.h"
#include "interpose/events/events.h"
#include "interpose/facts/model_info.h"
#include "interpose/facts/packages.h"
#include "interpose/facts/process_info.h"
#include "interpose/facts/safetensors_header.h"
#include "interpose/journal/journal.h"
#include "interpose/journal/store.h"
#include "interpose/sampler/sampler.h"
#include "interpose/stacks/intern.h"
#include "interpose/stacks/python/python.h"
#include "interpose/stacks/stacks.h"
#include "interpose/writer/writer.h"

enum state {
    IDLE,
    ON,
    OFF
};
enum {
    MAX_EARLY_MARKS = 16
};

/* Read at load, since the program may change its folder or overwrite its environment. */
static struct {
    char folder[PATH_MAX];
    bool has_folder;
    struct launch launch;
    const char *report_command;
    bool is_quiet;
} config;

static struct {
    pthread_mutex_t start_lock;
    _Atomic enum state state;
    pid_t pid;            /* that the trace belongs to */
    _Atomic(char *) path; /* set once the file and the writer exist */
    char *early_marks[MAX_EARLY_MARKS];
    size_t early_mark_count;
} tracer HOT;

static void before_fork(void)
{
    struct visit visit;
    bool was_inside = thread.is_inside;
    thread_step_in(&visit);
    sampler_pause();
    fork_gate_close();
    thread_step_out(&visit);
    thread.is_inside = was_inside;
}

static void after_fork(void)
{
    fork_gate_open();
    sampler_resume();
}

static void forget_parent(void)
{
    fork_gate_forget();
    thread.id = 0;
    thread.recent_us = 0;
    if (tracer.pid) {
        store_forget();
        journal_forget();
        writer_forget();
        intern_forget();
        stacks_forget();
        python_forget();
        safetensors_header_forget();
        model_info_forget();
        packages_forget();
        driver_forget();
    }
    call_forget();
    events_forget();
    sampler_forget();
    memset(&tracer, 0, sizeof tracer);
}

static char *make_report_command(void)
{
    char *folder = text_shell_quote(config.folder), *id = text_shell_quote(config.launch.id);
    char *command;
    if (!folder || !id || asprintf(&command, "vlmtrace report %s --launch %s", folder, id) < 0)
        command = NULL;
    free(folder);
    free(id);
    return command;
}

static void load(void)
{
    const void *first = loader_find(RTLD_DEFAULT, "vlmtrace_mark", NULL);
    if (first && !loader_is_tracer(first)) { /* another copy of the library does the work */
        tracer.state = OFF;
        return;
    }
    os_note_stderr();
    config.has_folder = setting_folder(config.folder);
    setting_switch(SETTING_QUIET, &config.is_quiet);
    setting_mode();
    config.launch = process_info_join_launch(false);
    config.report_command = make_report_command();
    pthread_atfork(before_fork, after_fork, forget_parent);
}

void tracer_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
}

static bool read_switch(enum setting setting)
{
    bool is_on;
    if (!setting_switch(setting, &is_on))
        say("%s must be 0 or 1; using %d.", settings[setting].variable, is_on);
    return is_on;
}

static uint64_t read_size(enum setting setting)
{
    uint64_t bytes;
    if (!setting_size(setting, &bytes))
        say("%s must be " SETTING_SIZES "; using %s.", settings[setting].variable, BYTES(bytes));
    return bytes;
}

static char *make_path(time_t now)
{
    char date[32], random[9], *path;
    struct tm parts;
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", gmtime_r(&now, &parts));
    launch_random_digits(random, 8);
    int length = asprintf(&path, "%s/%s%s%d-%s" VLMT_SUFFIX, config.folder, date,
                          launch_tag(config.launch.id).text, (int)tracer.pid, random);
    return length < 0 ? NULL : path;
}

/* Returns NULL, or why the file could not be made. */
static const char *create_file(char **path, uint64_t cap_bytes)
{
    const char *trouble =
        config.has_folder ? setting_make_folder(config.folder) : strerror(ENAMETOOLONG);
    if (trouble)
        return trouble;
    if (!setting_mode())
        say("%s must be " SETTING_MODES "; using 600.", settings[SETTING_MODE].variable);

    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct vlmt_header header = {
        .magic = VLMT_MAGIC,
        .version = VLMT_VERSION,
        .pid = (uint32_t)tracer.pid,
        .start_time_us = (uint64_t)now.tv_sec * SECOND_US + (uint64_t)now.tv_nsec / 1000,
        .flags = config.launch.root_pid == tracer.pid ? VLMT_IS_ROOT : 0,
    };
    memcpy(header.launch, config.launch.id, sizeof header.launch);
    header.checksum = record_checksum(&header, offsetof(struct vlmt_header, checksum));
    journal_start_clock();

    *path = make_path(now.tv_sec);
    int error = *path ? store_create(*path, &header, read_switch(SETTING_MMAP), cap_bytes) : ENOMEM;
    return error ? strerror(error) : NULL;
}

/* Returns the text of the user's rules, to be freed, or NULL. */
static char *add_user_rules(struct rules *rules)
{
    const char *path = setting_text(SETTING_RULES);
    char error[RULES_ERROR_SIZE];
    char *text = path ? rules_add_file(rules, path, error) : NULL;
    if (path && !text)
        say("%s. Using the built-in rules alone.", error);
    return text;
}

static void write_opening(const char *user_rules)
{
    if (user_rules)
        journal_append_text(VLMT_RULES, user_rules);
    process_info_record(config.launch.command);
    for (size_t i = 0; i < tracer.early_mark_count; i++) {
        journal_append_text(VLMT_MARK, tracer.early_marks[i]);
        free(tracer.early_marks[i]);
    }
}

static enum state start(void)
{
    if (!config.launch.root_pid) { /* a wrapper that turns out to use CUDA itself */
        config.launch = process_info_join_launch(true);
        config.report_command = make_report_command();
    }
    tracer.pid = getpid();
    char *path = NULL;
    struct writer_limits limits = {config.folder, read_size(SETTING_MAX_FILE),
                                   read_size(SETTING_MAX_FOLDER)};
    const char *trouble = create_file(&path, limits.file_bytes);
    if (trouble || !path) {
        say("cannot write to %s (%s); tracing is off. Set VLMTRACE_DIR.", config.folder, trouble);
        return OFF;
    }

    struct rules *rules = rules_new();
    char *user_rules = rules ? add_user_rules(rules) : NULL;
    tracer.path = path;
    int error = rules ? writer_start(rules, limits) : ENOMEM;
    if (error) {
        say("cannot start its thread (%s); tracing is off.", strerror(error));
        unlink(path);
        tracer.path = NULL;
    } else {
        write_opening(user_rules);
        python_set_up(read_switch(SETTING_PYTHON), rules);
        model_info_set_up(config.launch.command);
        sampler_allow_nvml(read_switch(SETTING_NVML));
        if (!read_switch(SETTING_QUIET))
            say("tracing to %s", path);
        if (store_why_unmapped())
            say("the trace is not mapped (%s), so each event takes system calls. For speed, set "
                "VLMTRACE_DIR to a local disk.",
                store_why_unmapped());
    }
    free(user_rules);
    return error ? OFF : ON;
}

bool tracer_is_on(void)
{
    return atomic_load_explicit(&tracer.state, memory_order_acquire) == ON;
}

bool tracer_start(void)
{
    if (atomic_load_explicit(&tracer.state, memory_order_acquire) == IDLE) {
        tracer_load();
        pthread_mutex_lock(&tracer.start_lock);
        enum state idle = IDLE;
        if (tracer.state == IDLE) /* start() may already have had to stop */
            atomic_compare_exchange_strong(&tracer.state, &idle, start());
        pthread_mutex_unlock(&tracer.start_lock);
    }
    return tracer_is_on();
}

void tracer_stop(void)
{
    tracer.state = OFF;
    sampler_stop();
}

void tracer_mark(const char *name)
{
    pthread_mutex_lock(&tracer.start_lock);
    if (tracer.state == ON) {
        journal_append_text(VLMT_MARK, name);
    } else if (tracer.state == IDLE && tracer.early_mark_count < MAX_EARLY_MARKS) {
        tracer.early_marks[tracer.early_mark_count] = strdup(name);
        tracer.early_mark_count += tracer.early_marks[tracer.early_mark_count] != NULL;
    }
    pthread_mutex_unlock(&tracer.start_lock);
}

const char *tracer_path(void)
{
    return tracer.path;
}

const char *tracer_report_command(void)
{
    return config.report_command ? config.report_command : "vlmtrace report";
}

bool tracer_is_quiet(void)
{
    return config.is_quiet;
}

void tracer_abort(void)
{
    if (tracer.path && tracer.pid == getpid())
        writer_flush_notice();
}

void tracer_exit(int status)
{
    pid_t pid = getpid();
    status &= 0xff;
    if (tracer.path && tracer.pid == pid) {
        store_mark_exited(status, journal_time_us());
        writer_finish(status);
    } else if (config.launch.root_pid == pid) {
        struct launch_status note = {.exit_status = status};
        memcpy(note.id, config.launch.id, sizeof note.id);
        if (launch_write_status(config.folder, &note) && status && !config.is_quiet)
            say("the command exits with status %d. For the post-mortem, run: %s", status,
                tracer_report_command());
    }
}
