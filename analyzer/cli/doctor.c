/* vlmtrace doctor: runs the checks, and sums them up. */
#include "analyzer/doctor/doctor.h"

#include <gnu/libc-version.h>

#include "analyzer/cli/commands.h"
#include "analyzer/cli/options.h"
#include "analyzer/launcher/preload.h"
#include "analyzer/render/terminal.h"
#include "common/base/version.h"

static const char help[] =
    "usage: vlmtrace doctor [--python PATH]\n\n"
    "Checks this machine: the driver, NVML, Python, PyTorch, the folder for traces\n"
    "and other preloads. With a GPU, it allocates a few MiB on the first by each\n"
    "route, and confirms that a trace has them. Run it where the server runs, with\n"
    "the same variables. It exits with 1 if a check fails.\n\n"
    "  --python PATH        the server's Python; the default is python3 on PATH\n\n"
    "example: vlmtrace doctor --python .venv/bin/python\n";

int command_doctor(int argc, char **argv)
{
    static const struct option options[] = {{"python", required_argument, NULL, 'y'},
                                            {"probe", required_argument, NULL, 'p'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    const char *python = NULL, *library = preload_find();
    for (int option; (option = next_option(argc, argv, ":h", options)) != -1;) {
        if (option == 'h')
            print_help_and_exit(help);
        if (option == 'p')
            return doctor_probe(optarg);
        python = optarg;
    }
    if (optind < argc)
        die(EXIT_WRONG_CALL, "doctor takes no '%s'; see vlmtrace doctor --help", argv[optind]);

    terminal_choose_colour(stdout);
    doctor_say(HEALTH_OK, "vlmtrace", VLMTRACE_VERSION ", on glibc %s", gnu_get_libc_version());
    doctor_say(library ? HEALTH_OK : HEALTH_FAILED, "Library", "%s",
               library ? library : preload_why_missing());
    if (library && preload_caveat(library))
        doctor_say(HEALTH_WARNING, "Library", "%s", preload_caveat(library));
    doctor_check_folder();
    doctor_check_preloads();
    bool has_gpu = doctor_check_gpu();
    doctor_check_python(has_gpu, python);
    printf("\n%s\n",
           doctor_has_failed() ? "Tracing does not work here as it should: see what failed above."
           : doctor_has_seen() ? "Tracing works here."
                               : "No allocation could be made, so tracing is not confirmed.");
    return doctor_has_failed();
}
