/* Folded stacks, for flame graphs: "GPU;phase;outermost;...;innermost bytes". */
#include "analyzer/render/output_format.h"
#include "analyzer/render/phrases.h"

static void print_name(FILE *out, const char *name)
{
    for (; *name; name++)
        fputc(*name == ';' ? ':' : *name, out);
}

static void print_holder(FILE *out, const char *gpu_name, const struct holder *holder)
{
    const void *mark = keep_mark();
    frame_list frames = stack_telling_frames(holder->process, holder->stack);
    print_name(out, gpu_name);
    fprintf(out, ";%s;", phase_names[holder->label.phase]);
    for (size_t i = frames.count; i--;) {
        const struct named_frame *frame = &frames.items[i];
        print_name(out, format("%s (%s)", frame_name(frame), frame_where(frame)));
        fputs(i ? ";" : "", out);
    }
    fprintf(out, "%s %llu\n", frames.count ? "" : "(no stack)", (unsigned long long)holder->bytes);
    keep_no_more(mark);
}

static void render(const struct postmortem *report, FILE *out)
{
    for (size_t i = 0; i < report->summary->gpus.count; i++) {
        const char *name = phrase_gpu_name(report->summary->replay, report->gpus[i]->gpu);
        FOR_EACH (holder, report->gpus[i]->holders)
            print_holder(out, name, holder);
    }
}

const struct output_format folded_format = {"folded", .is_export = true, .render = render};
