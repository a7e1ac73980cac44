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
#include "interpose/base/at_fork.h"
#include "interpose/base/fork_gate.h"
#include "interpose/base/loader.h"
#include "interpose/base/os.h"
#include "interpose/base/state.h"
#include "interpose/facts/model_info.h"
#include "interpose/facts/process_info.h"
#include "interpose/journal/journal.h"
#include "interpose/journal/ring_file.h"
#include "interpose/sampler/sampler.h"
#include "interpose/stacks/python/python.h"
#include "interpose/writer/writer.h"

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
    pid_t pid; /* that the trace belongs to */
    _Atomic bool has_writer;
    char *early_marks[MAX_EARLY_MARKS];
    size_t early_mark_count;
} session;
AT_FORK_RESET(session);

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
    thread.pass_site = thread.load = 0;
    at_fork_run();
}

static const char *make_report_command(void)
{
    char *folder = text_shell_quote(config.folder), *id = text_shell_quote(config.launch.id);
    char *command;
    if (!folder || !id || asprintf(&command, "vlmtrace report %s --launch %s", folder, id) < 0)
        command = NULL;
    free(folder);
    free(id);
    return command ? command : "vlmtrace report";
}

static void load(void)
{
    const void *first = loader_find(RTLD_DEFAULT, "vlmtrace_mark", NULL);
    if (first && !loader_is_tracer(first)) { /* another copy of the library does the work */
        state_tracing = TRACING_OFF;
        return;
    }
    os_note_stderr();
    config.has_folder = setting_folder(config.folder);
    setting_fix_paths();
    setting_switch(SETTING_QUIET, &config.is_quiet);
    setting_mode();
    config.launch = process_info_join_launch(false);
    config.report_command = make_report_command();
    pthread_atfork(before_fork, after_fork, forget_parent);
}

void session_load(void)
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

static struct vlmt_header begin_header(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    journal_start_clock();
    struct vlmt_header header = {
        .pid = (uint32_t)session.pid,
        .start_time_us = (uint64_t)now.tv_sec * SECOND_US + (uint64_t)now.tv_nsec / 1000,
        .flags = config.launch.root_pid == session.pid ? VLMT_IS_ROOT : 0,
    };
    memcpy(header.launch, config.launch.id, sizeof header.launch);
    return header;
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
    for (size_t i = 0; i < session.early_mark_count; i++) {
        journal_append_text(VLMT_MARK, session.early_marks[i]);
        free(session.early_marks[i]);
    }
}

static enum tracing start(void)
{
    if (!config.launch.root_pid) { /* a wrapper that turns out to use CUDA itself */
        config.launch = process_info_join_launch(true);
        config.report_command = make_report_command();
    }
    session.pid = getpid();
    if (!setting_mode())
        say("%s must be " SETTING_MODES "; using 600.", settings[SETTING_MODE].variable);
    struct writer_config writer = {
        .file = {config.has_folder ? config.folder : NULL, .cap_bytes = read_size(SETTING_MAX_FILE),
                 .may_map = read_switch(SETTING_MMAP)},
        .folder_cap_bytes = read_size(SETTING_MAX_FOLDER),
        .rules = rules_new(),
        .report_command = config.report_command,
        .is_quiet = read_switch(SETTING_QUIET),
    };
    char *user_rules = writer.rules ? add_user_rules(writer.rules) : NULL;
    writer.file.header = begin_header();
    int error = writer.rules ? writer_start(&writer) : ENOMEM;
    if (rules_mistake()) {
        say("cannot read its own rules (%s); tracing is off.", rules_mistake());
    } else if (error) {
        say("cannot start its thread (%s); tracing is off.", strerror(error));
    } else {
        session.has_writer = true;
        write_opening(user_rules);
        python_set_up(read_switch(SETTING_PYTHON), writer.rules);
        model_info_set_up(config.launch.command);
        sampler_allow_monitor(read_switch(SETTING_NVML));
    }
    free(user_rules);
    return error ? TRACING_OFF : TRACING_ON;
}

bool session_start(void)
{
    if (atomic_load_explicit(&state_tracing, memory_order_acquire) == TRACING_IDLE) {
        session_load();
        pthread_mutex_lock(&session.start_lock);
        enum tracing idle = TRACING_IDLE;
        if (state_tracing == TRACING_IDLE) /* start() may already have had to stop */
            atomic_compare_exchange_strong(&state_tracing, &idle, start());
        pthread_mutex_unlock(&session.start_lock);
    }
    return state_is_tracing();
}

void session_mark(const char *name)
{
    pthread_mutex_lock(&session.start_lock);
    if (state_tracing == TRACING_ON) {
        journal_append_text(VLMT_MARK, name);
    } else if (state_tracing == TRACING_IDLE && session.early_mark_count < MAX_EARLY_MARKS) {
        session.early_marks[session.early_mark_count] = strdup(name);
        session.early_mark_count += session.early_marks[session.early_mark_count] != NULL;
    }
    pthread_mutex_unlock(&session.start_lock);
}

void session_abort(void)
{
    if (session.has_writer && session.pid == getpid())
        writer_abort();
}

static _Atomic bool has_sent_signal;

void session_see_signal_sent(void)
{
    has_sent_signal = true;
}

void session_exit(int status)
{
    pid_t pid = getpid();
    status &= 0xff;
    if (session.has_writer && session.pid == pid) {
        ring_file_mark_exited(status, has_sent_signal ? 0 : VLMT_SENT_NO_SIGNAL, journal_time_us());
        writer_finish(status);
    } else if (config.launch.root_pid == pid) {
        struct launch_status note = {.exit_status = status,
                                     .sent_no_signal = !status && !has_sent_signal};
        memcpy(note.id, config.launch.id, sizeof note.id);
        if (launch_write_status(config.folder, &note) && status && !config.is_quiet)
            say("the command exits with status %d. For the post-mortem, run: %s", status,
                config.report_command);
    }
}
