/* Prints a stack for people: the frames of the model and the engine, without the plumbing. */
#include "analyzer/render/stack.h"

#include <string.h>

#include "analyzer/render/terminal.h"
#include "common/base/text.h"

enum {
    NAME_COLUMN = 50
};

static void print_frame(FILE *out, const struct named_frame *frame, int indent)
{
    const char *where = clip_middle(frame_where(frame), WIDTH / 2);
    const char *name = clip_middle(frame_name(frame), WIDTH - 1 - (size_t)indent - strlen(where));
    int column = NAME_COLUMN;
    if (column + 1 + (int)strlen(where) > WIDTH)
        column = WIDTH - 1 - (int)strlen(where);
    fprintf(out, "%*s%-*s %s\n", indent, "", column > indent ? column - indent : 0, name, where);
}

void render_stack(FILE *out, const struct replay_process *process, uint32_t stack, int indent,
                  size_t limit)
{
    frame_list frames = stack_model_frames(process, stack, limit);
    for (size_t i = 0; i < frames.count; i++)
        print_frame(out, &frames.items[i], indent);
    if (!frames.count)
        fprintf(out, "%*s(no stack)\n", indent, "");
}
