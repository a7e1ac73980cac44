/* Runs the probes, and looks in their traces for what they say they allocated. */
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "analyzer/doctor/doctor.h"
#include "analyzer/launcher/child.h"
#include "analyzer/launcher/preload.h"
#include "analyzer/measure/stack_names.h"
#include "common/base/embed.h"
#include "common/base/text.h"

EMBED_TEXT(python_probe, "analyzer/doctor/probe.py");

struct sighting {
    uint64_t bytes, address;
    bool is_allocated, is_freed, has_python_frames;
};

static void see(struct observer *observer, const struct step *step)
{
    struct sighting *seen = observer->subject;
    const struct record *record = step->record;
    if (record->type == VLMT_FREE || record->type == VLMT_TENSOR_FREE) {
        seen->is_freed |= seen->is_allocated && record->free.address == seen->address;
    } else if (record->alloc.bytes == seen->bytes) {
        seen->address = record->alloc.address;
        seen->is_allocated = true;
        uint32_t stack = (uint32_t)record->alloc.stack;
        for (struct named_frame frame; stack_next_frame(step->process, &stack, &frame);)
            seen->has_python_frames |= frame.is_python;
    }
}

static struct sighting look_for(char *folder, uint64_t bytes)
{
    struct sighting seen = {.bytes = bytes};
    struct launches launches = launches_find(&folder, 1);
    FOR_EACH (launch, launches.all) {
        struct replay *replay = replay_new(launch);
        seen.address = 0;
        replay_play(replay,
                    OBSERVER(&seen, .see = see, .interests = SEES_ALLOCATIONS | SEES_FREES));
        replay_free(replay);
    }
    return seen;
}

static bool has_seen;

bool doctor_has_seen(void)
{
    return has_seen;
}

static void judge(const char *subject, struct sighting seen, bool is_python)
{
    has_seen |= seen.is_allocated;
    if (!seen.is_allocated || !seen.is_freed)
        doctor_say(HEALTH_FAILED, subject, "the trace lacks %s, so reports will be wrong",
                   seen.is_allocated ? "its free" : "this allocation");
    else if (is_python && !seen.has_python_frames)
        doctor_say(HEALTH_WARNING, subject, "seen, but with no Python frames");
    else
        doctor_say(HEALTH_OK, subject, "seen%s", is_python ? ", with its Python frames" : "");
}

static bool has_line(text_list lines, const char *pattern)
{
    FOR_EACH (line, lines)
        if (text_matches(pattern, *line))
            return true;
    return false;
}

static void pass_on(const char *message)
{
    static text_list said;
    FOR_EACH (line, said)
        if (!strcmp(*line, message))
            return;
    *LIST_ADD(said) = message;
    doctor_say(HEALTH_WARNING, "Message", "%s", message);
}

static text_list run_probe(const char *what, char *const *argv, char *folder, bool is_python)
{
    static const char *const words[] = {"ok", "absent", "warning", "failed", "allocated"};
    const char *trouble;
    text_list lines = child_capture(argv, folder, &trouble);
    FOR_EACH (line, lines) {
        const char *space = strchr(*line, ' '), *colon = space ? strstr(space, ": ") : NULL;
        int word =
            colon ? name_index(words, COUNT(words), format("%.*s", (int)(space - *line), *line))
                  : -1;
        const char *subject = word < 0 ? NULL : format("%.*s", (int)(colon - space - 1), space + 1);
        if (word > HEALTH_FAILED && folder)
            judge(subject, look_for(folder, strtoull(colon + 2, NULL, 10)), is_python);
        else if (word >= 0 && word <= HEALTH_FAILED)
            doctor_say((enum health)word, subject, "%s", colon + 2);
        else if (!text_matches("vlmtrace: cannot run *", *line) && /* that is in the trouble */
                 text_matches("vlmtrace: *|*ld.so*|*libvlmtrace*", *line) && !strstr(*line, "NVML"))
            pass_on(*line);
    }
    if (trouble)
        doctor_say(is_python && !folder ? HEALTH_WARNING : HEALTH_FAILED, what, "%s", trouble);
    return lines;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* In a folder of its own, so that no report ever picks it. */
static void run_traced(const char *what, char *const *argv, bool is_python)
{
    const char *temporary = getenv("TMPDIR");
    char *folder =
        (char *)format("%s/vlmtrace-doctor-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    if (!mkdtemp(folder)) {
        doctor_say(HEALTH_WARNING, what, "not tried: cannot make %s (%s). Set TMPDIR.", folder,
                   strerror(errno));
        return;
    }
    run_probe(what, argv, folder, is_python);
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

bool doctor_check_gpu(void)
{
    char *self = realpath("/proc/self/exe", NULL);
    char *argv[] = {self ? keep(self) : program_invocation_name, "doctor", "--probe", "driver",
                    NULL};
    if (!has_line(run_probe("Driver", argv, NULL, false), "ok GPU *") || !preload_find())
        return false;

    /* With the driver preloaded too, the loader binds the probe's calls as it would a linked one's.
     */
    const char *preloads = format("%s", getenv("LD_PRELOAD") ? getenv("LD_PRELOAD") : "");
    setenv("LD_PRELOAD", format("%s%slibcuda.so.1", preloads, *preloads ? ":" : ""), 1);
    argv[3] = "routes";
    run_traced("Allocations", argv, false);
    setenv("LD_PRELOAD", preloads, 1);
    return true;
}

static char *find_python(void)
{
    const char *path = getenv("PATH");
    for (size_t length; path && *path; path += length + !!path[length]) {
        length = strcspn(path, ":");
        const char *candidate = format("%.*s/python3", (int)length, path);
        if (!access(candidate, X_OK))
            return (char *)candidate;
    }
    return NULL;
}

void doctor_check_python(bool has_gpu, const char *chosen)
{
    char *argv[] = {chosen ? (char *)chosen : find_python(), "-c", (char *)python_probe, NULL,
                    NULL};
    if (!argv[0]) {
        doctor_say(HEALTH_ABSENT, "Python", "there is no python3 on PATH");
        return;
    }
    text_list lines = run_probe("Python", argv, NULL, true);
    if (chosen && !has_line(lines, "ok Python: *|warning Python: *"))
        doctor_say(HEALTH_FAILED, "Python", "%s did not answer as Python does", chosen);
    if (has_line(lines, "ok PyTorch: *|warning PyTorch: *") && has_gpu) {
        argv[3] = "allocate";
        run_traced("PyTorch tensor", argv, true);
    }
}
