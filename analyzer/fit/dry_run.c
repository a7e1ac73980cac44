/* Sets the simulator up as the card, and gives a server the flags that its engine's data lists. */
#include "analyzer/fit/dry_run.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "analyzer/base/times.h"
#include "analyzer/fit/requests.h"
#include "analyzer/read/launches.h"
#include "common/engines/engines.h"

enum {
    MOST_REPEATS = 8,
    LOOK_MS = 100,
    HEARTBEAT_S = 20,
    DYING_MS = 10 * 1000, /* that an engine gets to end by itself, after it has failed a request */
};

static void add_count(text_list *variables, const char *name, uint64_t count)
{
    *LIST_ADD(*variables) = format("%s=%llu", name, (unsigned long long)count);
}

static text_list card_variables(const struct question *question, uint64_t context_mib)
{
    const struct card *card = &question->card;
    const char *sizes = "";
    text_list variables = {0};
    FOR_EACH (gpu, question->gpus)
        sizes = format("%s%s%.6fMiB", sizes, *sizes ? "," : "", (double)gpu->total_bytes / MIB);
    *LIST_ADD(variables) = format("SIM_GPUS=%s", sizes);
    if (card->driver_name)
        *LIST_ADD(variables) = format("SIM_GPU_NAME=%s", card->driver_name);
    add_count(&variables, "SIM_CAPABILITY", card->capability);
    add_count(&variables, "SIM_MULTIPROCESSORS", card->multiprocessors);
    add_count(&variables, "SIM_RESERVED_MIB", card->reserved_mib);
    add_count(&variables, "SIM_CONTEXT_MIB", context_mib + cards_kernels_mib());
    *LIST_ADD(variables) = format("SIM_VLLM=%s", cards_for_vllm(card, context_mib));
    return variables;
}

static void add_words(text_list *list, const char *words, const struct client *client)
{
    char *rest, *text = keep(strdup(words ? words : ""));
    for (const char *word; (word = strtok_r(text, "|", &rest)); text = NULL)
        *LIST_ADD(*list) = !strcmp(word, "PORT")  ? format("%u", client->port)
                           : !strcmp(word, "KEY") ? client->key
                                                  : word;
}

static text_list server_command(const struct question *question, const struct client *client)
{
    text_list command = {0};
    for (size_t i = 0; i < question->command.count; i++) {
        const char *word = question->command.items[i];
        char *flag = keep(strndup(word, strcspn(word, "=")));
        for (char *at = flag; (at = strchr(at, '_'));)
            *at = '-';
        if (engine_lists(question->server, LIST_DRY_RUN_DROPS, flag))
            i += !strchr(word, '=');
        else
            *LIST_ADD(command) = word;
    }
    add_words(&command, question->server->lists[LIST_DRY_RUN_FLAGS], client);
    return command;
}

static void add_neighbours(struct dry_run *run, bool are_late)
{
    FOR_EACH (gpu, run->question->gpus)
        if (gpu->others_bytes && (gpu->are_others_late && run->question->server) == are_late &&
            !simulation_add_neighbour(&run->simulation, (unsigned)(gpu - run->question->gpus.items),
                                      gpu->others_bytes))
            run->trouble = format("it left no room for the other processes, which take %s",
                                  BYTES(gpu->others_bytes));
}

static bool is_ready(struct dry_run *run)
{
    if (client_ask(&run->client, run->question->server->health_path, NULL, HEARTBEAT_S).status !=
        200)
        return false;
    json_t *models =
        json_loads(client_ask(&run->client, "/v1/models", NULL, HEARTBEAT_S).body, 0, NULL);
    const char *name = "";
    json_unpack(models, "{s:[{s:s}]}", "data", "id", &name);
    run->model = format("%s", name);
    json_decref(models);
    return *run->model;
}

static void wait_for_start(struct dry_run *run)
{
    const struct question *question = run->question;
    uint64_t start_us = time_now_us(), told_s = 0;
    while (simulation_wait(LOOK_MS)) {
        uint64_t spent_s = less_by(time_now_us(), start_us) / SECOND_US;
        if (question->server && is_ready(run)) {
            run->ready_us = time_now_us();
            return;
        }
        if (spent_s >= question->timeout_s) {
            run->trouble =
                format("it had not %s after %s, which --timeout allows",
                       question->server ? "started" : "ended", time_span(spent_s * SECOND_US));
            return;
        }
        if (spent_s >= told_s + HEARTBEAT_S)
            warn("still %s, %s in", question->server ? "starting" : "running",
                 time_span((told_s = spent_s) * SECOND_US));
    }
    run->trouble = question->server ? "it ended before it was ready" : NULL;
}

struct dry_run dry_run_start(const struct question *question, uint64_t ballast_bytes)
{
    static unsigned count;
    const struct engine *server = question->server;
    uint64_t context_mib = question->card.context_mib + ballast_bytes / MIB +
                           (question->gpus.count > 1 ? question->card.ranks_mib : 0);
    struct dry_run run = {question, .client = client_new(), .context_bytes = context_mib * MIB};
    run.simulation =
        (struct simulation){format("%s/%u", question->folder, ++count),
                            server ? server_command(question, &run.client) : question->command,
                            card_variables(question, context_mib), server};
    add_words(&run.simulation.variables, server ? server->lists[LIST_DRY_RUN_VARIABLES] : NULL,
              &run.client);
    FOR_EACH (variable, question->variables)
        *LIST_ADD(run.simulation.variables) = *variable;

    mkdir(run.simulation.folder, 0700);
    run.trouble = server && !run.client.port ? "this machine has no loopback to serve on"
                                             : simulation_start(&run.simulation);
    if (!run.trouble)
        add_neighbours(&run, false);
    if (run.trouble)
        return run;
    warn("running it in simulation; its log is %s", dry_run_log_path(&run));
    simulation_go();
    wait_for_start(&run);
    if (run.ready_us)
        add_neighbours(&run, true);
    return run;
}

static const char *complaint_in(json_t *body, const char *text)
{
    if (json_unpack(body, "{s:{s:s}}", "error", "message", &text))
        json_unpack(body, "{s:s}", "message", &text);
    return clip(keep_clean(text, strlen(text)), 300);
}

struct response dry_run_ask(struct dry_run *run, const struct pass_input *input)
{
    struct request request = requests_make(run->model, input);
    struct reply reply =
        client_ask(&run->client, request.path, request.body, run->question->timeout_s);
    free(request.body);
    json_t *body = json_loads(reply.body, JSON_ALLOW_NUL, NULL);
    json_int_t prompt_tokens = 0,
               made_tokens = json_object_get(body, "choices") && !json_object_get(body, "usage");
    json_unpack(body, "{s:{s:I, s:I}}", "usage", "prompt_tokens", &prompt_tokens,
                "completion_tokens", &made_tokens);
    struct response response = {ANSWERED, (uint64_t)prompt_tokens, complaint_in(body, reply.body)};
    json_decref(body);
    if (reply.status == 200 && made_tokens > 0)
        return response;
    /* An engine that has run out of memory may say so with any status, so the trace decides. */
    response.answer = reply.status && reply.status < 500 ? REFUSED : UNANSWERED;
    if (response.answer == UNANSWERED) {
        bool is_alive = simulation_wait(DYING_MS);
        run->trouble = format(reply.status ? "it failed on %s"
                              : is_alive ? "it did not answer %s in the time that --timeout allows"
                                         : "it ended on %s",
                              requests_describe(input));
    }
    return response;
}

struct postmortem *dry_run_report(const struct dry_run *run, uint64_t spare_bytes)
{
    char *traces = keep(strdup(format("%s/traces", run->simulation.folder)));
    struct launches launches = launches_find(&traces, 1);
    if (launches.error)
        return NULL;
    struct postmortem *report = postmortem_of(
        launches.all.items, &(struct postmortem_request){.skips_start_up = true,
                                                         .hides_names = run->question->hides_names,
                                                         .extras = *run->question->extras,
                                                         .spare_bytes = spare_bytes});
    report->launch_count = 1;
    return report;
}

static uint64_t bytes_in_use(const struct dry_run *run)
{
    const struct postmortem *report = dry_run_report(run, 0);
    uint64_t bytes = 0;
    for (size_t i = 0; report && i < report->summary->gpus.count; i++)
        bytes += usage_in_use(gpu_usage(report->summary->replay->gpus.items[i]));
    return bytes;
}

struct response dry_run_ask_until_steady(struct dry_run *run, const struct pass_input *input)
{
    uint64_t before_bytes = bytes_in_use(run);
    for (int count = 1;; count++) {
        struct response response = dry_run_ask(run, input);
        if (response.answer != ANSWERED || count == MOST_REPEATS)
            return response;
        uint64_t bytes = bytes_in_use(run);
        if (bytes < before_bytes + MIB)
            return response;
        before_bytes = bytes;
    }
}
