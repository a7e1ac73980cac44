/* Nothing marks the end of a pass. A thread is taken to be in one if it holds tensors from it, and
 * its latest is not from a line at which a pass has ended. */
#include "analyzer/measure/overlap.h"

#include "analyzer/base/amounts.h"

static struct thread_pass *pass_of(struct overlap *overlap, uint64_t thread)
{
    for (struct thread_pass *pass = overlap->passes;
         pass < overlap->passes + OVERLAP_THREADS && pass->first_step; pass++)
        if (pass->thread == thread)
            return pass;
    return NULL;
}

static bool is_ending(const struct overlap *overlap, uint64_t line)
{
    for (size_t i = 0; i < overlap->ending_count; i++)
        if (overlap->endings[i] == line)
            return true;
    return false;
}

void overlap_see_pass(struct overlap *overlap, uint64_t thread, uint64_t step)
{
    struct thread_pass *pass = pass_of(overlap, thread);
    if (pass && !is_ending(overlap, pass->last_line) && overlap->ending_count < OVERLAP_ENDINGS)
        overlap->endings[overlap->ending_count++] = pass->last_line;
    if (!pass) { /* it takes the place of the thread that has been idle longest */
        pass = overlap->passes;
        for (size_t i = 1; i < OVERLAP_THREADS; i++)
            pass = overlap->passes[i].last_step < pass->last_step ? &overlap->passes[i] : pass;
    }
    *pass = (struct thread_pass){thread, .first_step = step, .last_step = step};
}

void overlap_see_change(struct overlap *overlap, uint64_t thread, const struct stack_role *role,
                        uint64_t bytes, int sign, uint64_t step)
{
    struct thread_pass *pass = role->site ? pass_of(overlap, thread) : NULL;
    if (pass && sign < 0) {
        pass->held_bytes = less_by(pass->held_bytes, bytes);
    } else if (pass) {
        keep_larger(&overlap->pass_bytes, pass->held_bytes += smaller(bytes, RECORD_MAX_BYTES));
        pass->last_line = role->line;
        pass->last_step = step;
    }
}

void overlap_end(struct overlap *overlap, uint64_t thread)
{
    const struct thread_pass *own = pass_of(overlap, thread);
    for (const struct thread_pass *pass = overlap->passes; pass < overlap->passes + OVERLAP_THREADS;
         pass++) {
        /* Before any pass has ended, only one that has run beside the failing one counts. */
        bool is_unfinished = overlap->ending_count ? !is_ending(overlap, pass->last_line)
                                                   : own && pass->last_step > own->first_step;
        if (pass != own && is_unfinished && pass->held_bytes > overlap->pass_bytes / 16) {
            overlap->count++;
            overlap->held_bytes += pass->held_bytes;
        }
    }
}
