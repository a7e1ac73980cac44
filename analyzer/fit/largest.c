/* Comes from below, since an input that is too large ends the server. Each step goes most of the
 * way to where the last two say that the margin will meet the error. */
#include "analyzer/fit/largest.h"
#include "analyzer/base/times.h"

#include <math.h>

#include "analyzer/fit/requests.h"

enum {
    MOST_STEPS = 24,
    SIDE_STEP = 8,
    FIRST_PIXELS = 256 * 256,
    FIRST_FRAMES = 2,
    /* Below these, an engine that makes no more tokens of a larger input may only be rounding. */
    SURE_PIXELS = 8 * 1000 * 1000,
    SURE_FRAMES = 64,
    MOST_KEPT_BYTES = 1024 * MIB, /* that an engine keeps of earlier pictures */
};

#define CLOSE_ENOUGH 1.03

/* An input's extent is its pixels, or its frames. */
struct probe {
    double extent;
    uint64_t tokens;
    struct largest found;
};

static double extent_of(const struct pass_input *input)
{
    return (double)(input->kind == INPUT_VIDEO ? input->frames : input->width * input->height);
}

static struct pass_input sized(struct pass_input shape, double extent)
{
    if (shape.kind == INPUT_VIDEO) {
        shape.frames = larger((uint64_t)extent / 2 * 2, FIRST_FRAMES);
        return shape;
    }
    double scale = sqrt(extent / extent_of(&shape));
    shape.width = larger((uint64_t)((double)shape.width * scale) / SIDE_STEP, 1) * SIDE_STEP;
    shape.height = larger((uint64_t)((double)shape.height * scale) / SIDE_STEP, 1) * SIDE_STEP;
    return shape;
}

static double spare_bytes(const struct probe *point)
{
    return (double)point->found.margin.bytes - (double)point->found.margin.error_bytes;
}

/* Attention may grow with the square of the extent. */
static double next_extent(const struct probe *earlier, const struct probe *last)
{
    double work = (double)last->found.margin.work_bytes;
    double earlier_work = (double)earlier->found.margin.work_bytes;
    if (earlier->extent <= 0 || earlier_work <= 0 || work <= earlier_work)
        return last->extent * fmin(sqrt(1 + spare_bytes(last) / fmax(work, 1)), 2);
    double power = fmin(fmax(log(work / earlier_work) / log(last->extent / earlier->extent), 1), 2);
    double cost = fmax((spare_bytes(earlier) - spare_bytes(last)) / (work - earlier_work), 1);
    double factor = pow(1 + spare_bytes(last) / (fmin(cost, 2) * work), 1 / power);
    return last->extent * fmin(factor > 1.2 ? 1 + 0.8 * (factor - 1) : 0.99 * factor, 3);
}

/* Tokens follow the extent up to the cap. */
static void settle_at_cap(struct probe *first, const struct probe *before, struct pass_input shape)
{
    double extent = before->extent * (double)first->tokens / (double)before->tokens;
    first->found.limit = LIMIT_CAP;
    if (extent > before->extent && extent < first->extent)
        first->found.input = sized(shape, extent);
}

/* Has no report if the input was too much for the server. */
static struct probe try_input(struct dry_run *run, struct pass_input input,
                              struct response *response)
{
    uint64_t since_us = time_now_us();
    for (bool is_again = false;; is_again = true) {
        *response = (is_again ? dry_run_ask_until_steady : dry_run_ask)(run, &input);
        struct postmortem *report = dry_run_report(run, 0);
        if (!report || report->failure || response->answer == UNANSWERED)
            return (struct probe){0};
        struct probe point = {extent_of(&input),
                              response->prompt_tokens,
                              {input, margin_of_work(run, report, since_us), .report = report}};
        if (is_again || response->answer == REFUSED || spare_bytes(&point) < 0 ||
            spare_bytes(&point) > MOST_KEPT_BYTES)
            return point;
    }
}

struct largest largest_find(struct dry_run *run, struct pass_input shape)
{
    bool is_video = shape.kind == INPUT_VIDEO;
    struct probe earlier = {0}, last = {0};
    double extent = is_video ? FIRST_FRAMES : FIRST_PIXELS, ceiling = INFINITY;
    for (int step = 0; step < MOST_STEPS; step++) {
        struct pass_input input = sized(shape, extent);
        if (requests_why_not(&input)) {
            last.found.limit = LIMIT_SEARCH;
            break;
        }
        if (extent_of(&input) <= last.extent || extent_of(&input) >= ceiling)
            break;
        warn("trying %s", requests_describe(&input));
        struct response response;
        struct probe point = try_input(run, input, &response);
        if (!point.found.report) {
            last.found.limit = LIMIT_MEMORY;
            break;
        }
        if (response.answer == REFUSED || !margin_is_clear(point.found.margin)) {
            ceiling = point.extent;
            last.found.limit = response.answer == REFUSED ? LIMIT_REFUSAL : LIMIT_MEMORY;
            last.found.complaint = response.complaint;
        } else if (last.extent > 0 && point.tokens == last.tokens) {
            if (point.extent >= (is_video ? SURE_FRAMES : SURE_PIXELS) &&
                point.extent >= 1.3 * last.extent) {
                if (earlier.tokens) {
                    settle_at_cap(&last, &earlier, shape);
                } else {
                    last = point;
                    last.found.limit = LIMIT_SCALE;
                }
                break;
            }
            extent = fmax(point.extent * (point.extent < SURE_PIXELS ? 2 : 1.4), point.extent + 2);
            continue;
        } else {
            point.found.limit = last.found.limit;
            point.found.complaint = last.found.complaint;
            earlier = last;
            last = point;
        }
        if (last.extent <= 0)
            break;
        extent = fmin(next_extent(&earlier, &last), sqrt(last.extent * ceiling));
        if (extent < CLOSE_ENOUGH * last.extent)
            break;
        extent = fmax(extent, last.extent + 2);
    }
    return last.found;
}
