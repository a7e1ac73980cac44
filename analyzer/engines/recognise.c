/* Holds the traces' frames, packages and commands against the engines' data. */
#include "analyzer/engines/recognise.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"
#include "common/engines/command.h"
#include "common/settings/launch.h"

static bool starts_engine(const char *line)
{
    struct command_words split = command_split(line);
    return command_read(split.count, keep(split.words)).engine;
}

static bool has_frames(const struct replay *replay, const struct engine *engine,
                       enum engine_list list)
{
    FOR_EACH (process, replay->processes) {
        const struct catalog *catalog = &process->ledger->catalog;
        if (list == LIST_OLD_FRAMES && !process->ledger->counts.peak_bytes)
            continue; /* it only looked at the GPUs */
        for (size_t id = 1; id < catalog->frame_count; id++) {
            const struct frame *frame = catalog_frame(catalog, id);
            const char *name = list == LIST_FITTING_FUNCTIONS
                                   ? catalog_string(catalog, frame->function)
                                   : text_within_environment(catalog_string(catalog, frame->file));
            if (engine_lists(engine, list, name))
                return true;
        }
    }
    return false;
}

/* A script may run several programs, such as a check of the GPU and then the server. Commands that
 * the user has joined under one id are alike, and the first stands for them. */
const char *recognise_command(const struct replay *replay)
{
    const struct replay_process *chosen = NULL;
    FOR_EACH (process, replay->processes) {
        if (starts_engine(process->command))
            return process->command;
        if (*process->command &&
            (!chosen || (launch_id_is_made_up(process->trace->header.launch) &&
                         process->ledger->counts.peak_bytes > chosen->ledger->counts.peak_bytes)))
            chosen = process;
    }
    return chosen ? chosen->command : "";
}

/* Any engine may build on a library, which has no command of its own. */
const struct engine *recognise_engine(const struct replay *replay)
{
    const struct engine *found = NULL;
    FOR_ENGINES (engine)
        if ((!found || engine_builds_on(engine, found) || (engine->commands && !found->commands)) &&
            has_frames(replay, engine, LIST_FRAMES))
            found = engine;
    return found;
}

static const char *package_version(const struct replay *replay, const char *packages)
{
    size_t length = strcspn(packages, "|");
    FOR_EACH (process, replay->processes)
        FOR_EACH (package, process->packages)
            if (!strncmp(*package, packages, length) && (*package)[length] == ' ')
                return *package + length + 1;
    return "";
}

const char *recognise_version(const struct replay *replay, const struct engine *engine)
{
    const char *packages = engine->lists[LIST_PACKAGES];
    const char *version = packages ? package_version(replay, packages) : "";
    if (!engine->first_build || !text_matches("0.0.*", version))
        return version;
    version += strlen("0.0.");
    return strtoull(version, NULL, 10) >= engine->first_build ? format("b%s", version) : "";
}

bool recognise_old_version(const struct replay *replay, const struct engine *engine)
{
    return engine->lists[LIST_OLD_FRAMES] && has_frames(replay, engine, LIST_OLD_FRAMES);
}

bool recognise_fitting(const struct replay *replay, const struct engine *engine)
{
    return engine->lists[LIST_FITTING_FUNCTIONS] &&
           has_frames(replay, engine, LIST_FITTING_FUNCTIONS);
}
