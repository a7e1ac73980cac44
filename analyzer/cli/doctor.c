/* vlmtrace doctor: runs the checks, and sums them up. */
#include "analyzer/doctor/doctor.h"

#include <gnu/libc-version.h>

#include "analyzer/cli/command.h"
#include "analyzer/launcher/preload.h"
#include "analyzer/render/terminal.h"
#include "common/base/version.h"

static struct {
    const char *python, *probe;
} request;

static const struct command_option options[] = {
    {"python", "PATH", "the server's Python; the default is python3 on PATH",
     .text = &request.python},
    {"probe", "NAME", .text = &request.probe}, /* how it starts itself, to try the driver */
    {0},
};

static int doctor_main(struct operands operands)
{
    if (request.probe)
        return doctor_probe(request.probe);
    if (operands.count)
        die(EXIT_WRONG_CALL, "doctor takes no '%s'; see vlmtrace doctor --help", *operands.words);

    const char *library = preload_find();
    terminal_choose_colour(stdout);
    doctor_say(HEALTH_OK, "vlmtrace", VLMTRACE_VERSION ", on glibc %s", gnu_get_libc_version());
    doctor_say(library ? HEALTH_OK : HEALTH_FAILED, "Library", "%s",
               library ? library : preload_why_missing());
    if (library && preload_caveat(library))
        doctor_say(HEALTH_WARNING, "Library", "%s", preload_caveat(library));
    doctor_check_folder();
    doctor_check_preloads();
    bool has_gpu = doctor_check_gpu();
    doctor_check_python(has_gpu, request.python);
    printf("\n%s\n",
           doctor_has_failed() ? "Tracing does not work here as it should: see what failed above."
           : doctor_has_seen() ? "Tracing works here."
                               : "No allocation could be made, so tracing is not confirmed.");
    return doctor_has_failed();
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check that tracing works on this machine",
    .usages = {"[--python PATH]"},
    .description = "Checks this machine: the driver, NVML, Python, PyTorch, the folder for traces "
                   "and other preloads. With a GPU, it allocates a few MiB on the first by each "
                   "route, and confirms that a trace has them. Run it where the server runs, with "
                   "the same variables. It exits with 1 if a check fails.",
    .options = options,
    .example = "--python .venv/bin/python",
    .main = doctor_main,
};
