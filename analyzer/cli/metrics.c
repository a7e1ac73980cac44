/* vlmtrace metrics: gives Prometheus's text once, in a file, or over HTTP. */
#include <stdlib.h>
#include <string.h>

#include "analyzer/base/progress.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/select_launch.h"
#include "analyzer/monitor/exporter.h"
#include "analyzer/monitor/exposition.h"

static struct {
    const char *output, *address;
} request;

static const struct command_option options[] = {
    {"output", "FILE", "replace FILE each second, for node_exporter's textfile collector", 'o',
     .text = &request.output, .read = output_check},
    {"listen", "[HOST:]PORT", "serve them at /metrics; with no HOST, only to this machine",
     .text = &request.address},
    {0},
};

static struct exporter_place read_address(const char *address)
{
    const char *colon = strrchr(address, ':'), *digits = colon ? colon + 1 : address;
    const char *host = format("%.*s", colon ? (int)(colon - address) : 0, address);
    if (text_matches("[*]", host))
        host = format("%.*s", (int)strlen(host) - 2, host + 1);
    if (!*digits || digits[strspn(digits, "0123456789")] ||
        strtoul(digits, NULL, 10) > UINT16_MAX || strchr(host, '/'))
        die(EXIT_WRONG_CALL, "--listen takes a port, such as 9835 or 0.0.0.0:9835, not '%s'",
            address);
    return (struct exporter_place){NULL, *host ? host : "127.0.0.1",
                                   (uint16_t)strtoul(digits, NULL, 10)};
}

static int metrics_main(struct operands paths)
{
    bool has_file = request.output && strcmp(request.output, "-") != 0;
    if (has_file && request.address)
        die(EXIT_WRONG_CALL, "give either -o or --listen");
    if (!has_file && !request.address) {
        struct launches launches = select_launches(paths);
        select_warn_of_skipped(&launches, NULL);
        launches_close(&launches);
        exposition_write(follower_read(follower_new(paths.words, paths.count, false)), stdout);
        return EXIT_REPORTED;
    }
    output_protect(request.output, paths);
    struct exporter_place place =
        has_file ? (struct exporter_place){.file = request.output} : read_address(request.address);
    struct launches launches = launches_scan(paths.words, paths.count);
    if (launches.error)
        warn("waiting for a trace: %s", launches.error);
    launches_close(&launches);
    progress_hide();
    const char *trouble = exporter_run(follower_new(paths.words, paths.count, true), place);
    if (trouble)
        die(EXIT_UNREADABLE, "%s", trouble);
    return EXIT_REPORTED;
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "give a running launch's memory to Prometheus",
    .usages = {"[PATH...] [-o FILE | --listen [HOST:]PORT]"},
    .description =
        "Prints Prometheus's text for the launches that run, or else the latest: memory by phase, "
        "the peaks and the least headroom of the last minute, and failures. With -o or --listen it "
        "keeps that up to date, through restarts, until it is stopped. PATH is as for report.",
    .options = options,
    .example = "traces/ --listen 9835",
    .main = metrics_main,
};
