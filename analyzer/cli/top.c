/* vlmtrace top: draws a running launch once a second, until it ends. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/base/progress.h"
#include "analyzer/cli/select_launch.h"
#include "analyzer/cli/tty.h"
#include "analyzer/render/live_frame.h"
#include "analyzer/render/live_json.h"
#include "analyzer/render/terminal.h"

static struct {
    bool is_once;
    const char *launch, *format;
} request = {.format = "text"};

static const struct command_option options[] = {
    {"once", NULL, "print one frame, as it does if the output is no terminal",
     .is_set = &request.is_once},
    {"format", "FORMAT", "text (the default), or json for one frame", .text = &request.format,
     .one_of = "text|json"},
    {"launch", "ID", "the launch to show; the start of its id is enough", .text = &request.launch},
    {0},
};

enum {
    FRAMES_A_REPORT = 5 /* at least */
};

struct session {
    struct operands paths;
    char id[4 * VLMT_LAUNCH_ID_SIZE]; /* "" until a launch is chosen */
    const void *mark;
    struct launches launches;
    struct launch_files *launch;
    const struct postmortem *passes;
    struct live *live;
    unsigned frames;
    bool has_outgrown;
};

static struct launch_files *latest_running(const struct launches *launches)
{
    FOR_EACH (launch, launches->all)
        if (launch_is_running(launch))
            return launch;
    return launches->all.items;
}

static void begin(struct session *session)
{
    const char *id = *session->id ? session->id : request.launch;
    session->mark = keep_mark();
    session->launches = select_launches(session->paths);
    session->launch =
        id ? select_by_id(&session->launches, id) : launch_load(latest_running(&session->launches));
    snprintf(session->id, sizeof session->id, "%s", session->launch->id);
    session->passes =
        launch_is_running(session->launch) ? postmortem_of(session->launch, NULL) : NULL;
    session->live = live_new(session->launch, true);
    session->frames = 0;
}

static void end(struct session *session)
{
    live_free(session->live);
    if (session->passes)
        replay_free(session->passes->summary->replay);
    launches_close(&session->launches);
    keep_no_more(session->mark);
}

/* Workers start one after another. */
static bool has_new_traces(const struct session *session)
{
    const void *mark = keep_mark();
    struct launches now = launches_scan(session->paths.words, session->paths.count);
    bool has_more = false;
    FOR_EACH (launch, now.all)
        has_more |= !strcmp(launch->id, session->id) &&
                    launch->traces.count > session->launch->traces.count;
    launches_close(&now);
    keep_no_more(mark);
    return has_more;
}

/* Returns false once the launch has ended. */
static bool draw(struct session *session)
{
    const void *mark = keep_mark();
    struct live_report report = live_report_make(session->live, session->passes);
    session->has_outgrown = ++session->frames >= FRAMES_A_REPORT && session->passes &&
                            live_report_has_outgrown(&report, session->passes);
    char *text;
    size_t size;
    FILE *out = need(open_memstream(&text, &size));
    render_live(&report, session->id, tty_lines(), out);
    fclose(out);
    tty_show(keep(text), "q quits.");
    keep_no_more(mark);
    return report.view.is_live;
}

static void follow(struct session *session)
{
    tty_open();
    while (draw(session) && tty_wait(1000)) {
        if (session->has_outgrown || has_new_traces(session)) {
            progress_hide();
            end(session);
            begin(session);
        }
        live_advance(session->live);
    }
    tty_close();
}

static int top_main(struct operands paths)
{
    const char *kind = getenv("TERM");
    bool is_json = !strcmp(request.format, "json");
    bool is_once =
        request.is_once || is_json || !isatty(STDOUT_FILENO) || (kind && !strcmp(kind, "dumb"));
    struct session session = {.paths = paths};
    terminal_choose_colour(stdout);
    begin(&session);
    live_advance(session.live);
    if (!is_once && live_view(session.live).is_live)
        follow(&session);

    struct live_report report = live_report_make(session.live, session.passes);
    if (is_json)
        render_live_json(&report, session.id, stdout);
    else
        render_live(&report, session.id, SIZE_MAX, stdout);
    if (!is_json && !report.view.running_count)
        puts("\n`vlmtrace report` gives the post-mortem.");
    end(&session);
    return EXIT_REPORTED;
}

const struct command top_command = {
    .name = "top",
    .summary = "watch a running launch",
    .usages = {"[OPTION...] [PATH...]"},
    .description = "Shows a running launch from its files: each GPU's phases and headroom, the "
                   "holders that grow fastest, and the time left at that rate. It takes the latest "
                   "launch that runs, and ends with it, or at q. PATH is as for report.",
    .options = options,
    .example = "traces/",
    .main = top_main,
};
