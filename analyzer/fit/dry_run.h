/* One run of the user's command on simulated GPUs: its start, its requests and its end. */
#pragma once

#include "analyzer/fit/client.h"
#include "analyzer/fit/question.h"
#include "analyzer/launcher/simulation.h"
#include "analyzer/report/postmortem.h"

struct dry_run {
    const struct question *question;
    struct simulation simulation;
    struct client client;
    const char *model;      /* the server's name for it */
    uint64_t context_bytes; /* the least that a GPU's CUDA context takes */
    uint64_t ready_us;      /* or 0 */
    const char *trouble;    /* what kept it from its end, as a clause; or NULL */
};

enum answer {
    ANSWERED,
    REFUSED, /* as a request that the engine does not take */
    UNANSWERED,
};

struct response {
    enum answer answer;
    uint64_t prompt_tokens;
    const char *complaint; /* the engine's own, if it refused */
};

/* Returns once a server is ready, or another command has ended; or else with `trouble` set. Each
 * GPU is short of `ballast_bytes` more than it would be. simulation_stop must follow. */
struct dry_run dry_run_start(const struct question *question, uint64_t ballast_bytes);

/* One that goes unanswered sets `trouble`. */
struct response dry_run_ask(struct dry_run *run, const struct pass_input *input);

/* An engine keeps what it made of earlier pictures, which leaves less room for a later one. So this
 * asks until it keeps no more. */
struct response dry_run_ask_until_steady(struct dry_run *run, const struct pass_input *input);

/* Of the traces so far, or NULL if there is none. Its fixes leave `spare_bytes` over. */
struct postmortem *dry_run_report(const struct dry_run *run, uint64_t spare_bytes);

static inline const char *dry_run_log_path(const struct dry_run *run)
{
    return format("%s/engine.log", run->simulation.folder);
}
