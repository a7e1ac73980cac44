/* vlmtrace fit: reads the question, has it tried on simulated GPUs, and renders the answer. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/cli/options.h"
#include "analyzer/cli/output.h"
#include "analyzer/cli/select_launch.h"
#include "analyzer/fit/fixes.h"
#include "analyzer/fit/hollow_gguf.h"
#include "analyzer/fit/like.h"
#include "analyzer/fit/requests.h"
#include "analyzer/render/formats.h"
#include "common/engines/command.h"
#include "common/settings/settings.h"

enum {
    USUAL_TIMEOUT_S = 900,
    MOST_TIMEOUT_S = 7 * 24 * 3600,
};

static struct {
    const char *gpu, *largest, *like, *format, *output, *folder;
    text_list images, videos;
    size_t timeout_s;
    bool takes_any_command, keeps_names, skips_fixes;
} request = {.timeout_s = USUAL_TIMEOUT_S};

static const struct command_option options[] = {
    {"gpu", "[Nx]CARD", "a card such as H100, A10G or L4, or a size such as 24GiB; 2xL4 is two",
     .text = &request.gpu},
    {"image", "WxH[xCOUNT]", "send the server a request with such images",
     .texts = &request.images},
    {"video", "WxHxFRAMES", "send it one with such a video", .texts = &request.videos},
    {"largest", "KIND",
     "image or video: find the largest that is safe, in the shape of --image or --video",
     .text = &request.largest, .one_of = "image|video"},
    {"like", "PATH", "take the card, the other processes and the failing input from a real trace",
     .text = &request.like},
    {"any-command", NULL,
     "run a command that is no known server, though all that it computes and saves is garbage",
     .is_set = &request.takes_any_command},
    {"no-fixes", NULL, "if it does not fit, do not run the fixes; they are then estimates",
     .is_set = &request.skips_fixes},
    {"timeout", "SECONDS", "the longest wait for a start, a request or a script (default 900)",
     .count = &request.timeout_s},
    {"folder", "DIR", "a new folder for each run's log and traces (default: a temporary one)",
     .text = &request.folder},
    {"format", "FORMAT",
     "text, json, markdown or html; the default is text, or what FILE's name ends in",
     .text = &request.format, .list_values = formats_for_reports},
    {"output", "FILE", "write the report to FILE", 'o', .text = &request.output,
     .read = output_check},
    OPTION_KEEP_NAMES(request.keeps_names),
    {0},
};

/* Moves past "x", "X", "*" or the sign for times. */
static bool skip_times(const char **text)
{
    const char *at = *text + strspn(*text, " ");
    size_t length = text_matches("\xc3\x97*", at) ? 2 : *at && strchr("xX*", *at);
    *text = length ? at + length + strspn(at + length, " ") : *text;
    return length;
}

static bool take_count(const char **text, uint64_t *count)
{
    size_t digits = strspn(*text, "0123456789");
    *count = strtoull(*text, NULL, 10);
    *text += digits;
    return digits && digits < 10;
}

static void read_gpus(struct question *question, const char *text)
{
    const char *name = text;
    uint64_t count, bytes;
    if (!take_count(&name, &count) || !skip_times(&name)) {
        name = text;
        count = 1;
    }
    if (!count || count > MAX_SIMULATED_GPUS)
        die(EXIT_WRONG_CALL, "--gpu takes 1 to %d GPUs, not '%s'", MAX_SIMULATED_GPUS, text);
    if (cards_find(name, &question->card))
        bytes = question->card.total_bytes;
    else if (*name && *cards_list(name) && !strchr("0123456789", *name))
        die(EXIT_WRONG_CALL, "--gpu does not know the card '%s'; did you mean %s?", name,
            cards_list(name));
    else if (!setting_parse_size(name, &bytes))
        die(EXIT_WRONG_CALL,
            "--gpu does not know the card '%s'. Give the size that PyTorch reports for it, such as "
            "22.5GiB, or one of: %s",
            name, cards_list(""));
    else if (bytes < GIB || bytes > 1024 * GIB)
        die(EXIT_WRONG_CALL, "--gpu takes a size from 1GiB to 1024GiB, with its unit, not '%s'",
            name);
    else
        question->card = cards_any(bytes);
    question->card.is_size_nominal =
        !question->card.name && text_matches("*G|*g|*GB|*Gb|*gb", name);
    while (count--)
        LIST_ADD(question->gpus)->total_bytes = bytes;
}

static struct pass_input read_input(enum input_kind kind, const char *text)
{
    struct pass_input input = {kind, .items = 1};
    const char *at = text, *name = input_kind_names[kind];
    bool is_valid =
        take_count(&at, &input.width) && skip_times(&at) && take_count(&at, &input.height);
    if (is_valid && (*at || kind == INPUT_VIDEO))
        is_valid =
            skip_times(&at) && take_count(&at, kind == INPUT_VIDEO ? &input.frames : &input.items);
    if (!is_valid || *at)
        die(EXIT_WRONG_CALL, "--%s takes %s, not '%s'", name,
            kind == INPUT_VIDEO ? "WIDTHxHEIGHTxFRAMES, such as 1280x720x32"
                                : "WIDTHxHEIGHT or WIDTHxHEIGHTxCOUNT, such as 4000x3000",
            text);
    if (requests_why_not(&input))
        die(EXIT_WRONG_CALL, "--%s %s cannot be sent: %s", name, text, requests_why_not(&input));
    return input;
}

static void read_command(struct question *question, struct operands command)
{
    if (!command.count)
        die(EXIT_WRONG_CALL,
            "fit needs a command, as in: vlmtrace fit --gpu L4 -- vllm serve MODEL");
    struct command_parts parts = command_read((int)command.count, command.words);
    for (size_t i = 0; i < command.count; i++)
        *LIST_ADD(question->command) = command.words[i];
    /* A wrapper may do more than start the server. */
    bool is_direct =
        !parts.is_launcher && !parts.is_code &&
        (!parts.is_wrapper || text_matches("env|timeout|nice|uv", text_base_name(*command.words)));
    question->server = parts.is_server && is_direct ? parts.engine : NULL;
    if (!question->server && !request.takes_any_command)
        die(EXIT_WRONG_CALL,
            "%s is no server that fit knows. A simulated GPU computes garbage, which it could save "
            "over real results; if that does no harm, add --any-command",
            command.words[parts.target]);
    if (!question->server && (question->inputs.count || question->largest))
        die(EXIT_WRONG_CALL,
            "--image, --video and --largest need a server of vLLM, SGLang, LMDeploy or "
            "llama.cpp; a script brings its own inputs");
}

static const char *make_folder(void)
{
    const char *temporary = getenv("TMPDIR");
    char *path =
        keep(strdup(request.folder ? request.folder
                                   : format("%s/vlmtrace-fit-XXXXXX",
                                            temporary && *temporary ? temporary : "/tmp")));
    if (request.folder)
        rmdir(path); /* an empty one will do */
    if (request.folder ? mkdir(path, 0700) : !mkdtemp(path))
        die(request.folder ? EXIT_WRONG_CALL : EXIT_UNREADABLE, "cannot make the new folder %s: %s",
            path, strerror(errno));
    return keep(realpath(path, NULL));
}

static struct question read_question(struct operands command)
{
    struct question question = {.timeout_s = (unsigned)request.timeout_s};
    if (!request.timeout_s || request.timeout_s > MOST_TIMEOUT_S)
        die(EXIT_WRONG_CALL, "--timeout takes 1 to %d seconds", MOST_TIMEOUT_S);
    if (!request.gpu && !request.like)
        die(EXIT_WRONG_CALL, "fit needs --gpu, with a size such as 24GiB or one of: %s",
            cards_list(""));
    if (request.gpu)
        read_gpus(&question, request.gpu);
    FOR_EACH (image, request.images)
        *LIST_ADD(question.inputs) = read_input(INPUT_IMAGE, *image);
    FOR_EACH (video, request.videos)
        *LIST_ADD(question.inputs) = read_input(INPUT_VIDEO, *video);
    if (request.largest)
        question.largest = strcmp(request.largest, "video") ? INPUT_IMAGE : INPUT_VIDEO;
    read_command(&question, command);
    if (request.like) {
        struct operands paths = {(char *[]){keep(strdup(request.like)), NULL}, 1};
        output_protect(request.output, paths);
        const char *trouble =
            like_fill(&question, select_report(&(struct selection){.keeps_names = true}, paths));
        if (trouble)
            die(EXIT_UNREADABLE, "--like cannot use %s: %s", request.like, trouble);
    }
    return question;
}

static int fit_main(struct operands command)
{
    const struct output_format *chosen = formats_choose(request.format, request.output);
    if (!request.format)
        output_refuse_foreign(request.output, formats_for_reports());
    struct question question = read_question(command);
    question.hides_names = !request.keeps_names && !chosen->is_private;
    question.extras = &chosen->extras;
    if (simulation_why_missing())
        die(EXIT_UNREADABLE, "%s", simulation_why_missing());
    question.folder = make_folder();
    hollow_gguf_replace(question.command, question.folder);

    struct trial trial = trial_make(&question);
    if (trial.answer.verdict == VERDICT_DOES_NOT_FIT && !request.skips_fixes)
        fixes_try(&trial);
    FILE *out = output_open(request.output);
    if (trial.report) {
        trial.report->fit = &trial.answer;
        chosen->render(trial.report, out);
    } else {
        chosen->render_answer(&trial.answer, out);
    }
    output_close(out, request.output);
    warn("the log and the traces are in %s", trial.run.simulation.folder);
    return trial.answer.verdict == VERDICT_FITS           ? EXIT_REPORTED
           : trial.answer.verdict == VERDICT_DOES_NOT_FIT ? EXIT_FAILS
                                                          : EXIT_CANNOT_TELL;
}

const struct command fit_command = {
    .name = "fit",
    .summary = "tell whether a server will fit a GPU, by running it on a simulated one",
    .usages = {"--gpu [Nx]CARD [OPTION...] [--] COMMAND [ARGUMENT...]",
               "--like PATH [OPTION...] [--] COMMAND [ARGUMENT...]"},
    .description =
        "Runs the real engine on simulated GPUs, with no weights and no GPU, and says "
        "whether it fits. If not, it prints the post-mortem, with a fix that it has run. "
        "It exits with 0 if it fits, 3 if it does not, and 4 if it cannot tell.",
    .options = options,
    .example = "--gpu L40S --image 4000x3000 -- vllm serve ./Qwen3-VL-8B",
    .takes_a_command = true,
    .main = fit_main,
};
