/* Begins with the snapshot's terms, and moves bytes to finer rows as the facts allow. */
#include "analyzer/diagnose/account.h"

#include "analyzer/diagnose/forecast/loading.h"

#define ROW_NAME(enumerator, name) name,
const char *const row_names[ROW_COUNT] = {ROWS(ROW_NAME)};

enum {
    /* A new CUDA context takes between these, on the cards of today. */
    LEAST_CONTEXT_BYTES = 300 * MIB,
    MOST_CONTEXT_BYTES = 640 * MIB,
    LEAST_LAYERS = 4,
};

/* With a desktop, and the launch's processes that use no GPU. */
#define USUAL_SYSTEM_BYTES (10 * GIB)

static void move(struct account *account, enum row from, enum row to, uint64_t bytes)
{
    bytes = smaller(bytes, account->rows[from]);
    account->rows[from] -= bytes;
    account->rows[to] += bytes;
}

uint64_t account_model_bytes(const struct gpu_snapshot *gpu, const struct replay_process *process)
{
    uint64_t bytes = 0;
    FOR_EACH (holder, gpu->holders)
        if ((!process || holder->process == process) &&
            (phase_is_weights(holder->label.phase) || holder->label.phase == PHASE_KV_CACHE))
            bytes += holder->bytes;
    return bytes;
}

uint64_t account_stray_bytes(const struct gpu_snapshot *gpu, const struct replay_process *process)
{
    if (account_model_bytes(gpu, process) || !account_model_bytes(gpu, NULL))
        return 0;
    uint64_t bytes = gpu->untracked_bytes / larger(gpu->process_count, 1);
    FOR_EACH (holder, gpu->holders)
        bytes += holder->process == process ? holder->bytes : 0;
    FOR_EACH (sibling, gpu->siblings) /* NVML's figure has the context in it */
        if (sibling->pid == process->trace->header.pid)
            keep_larger(&bytes, sibling->bytes);
    return larger(bytes, 1);
}

/* On an integrated GPU, all that the host uses is untracked too. A neighbour is what exceeds the
 * launch's own host memory and, once the launch has started, a usual system's and its file cache.
 */
static void sort_shared(struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu;
    move(account, ROW_CONTEXTS, ROW_HOST,
         less_by(gpu->untracked_bytes, larger(gpu->process_count, 1) * LEAST_CONTEXT_BYTES));
    uint64_t own_bytes = 0;
    FOR_EACH (user, gpu->gpu->users)
        own_bytes += larger(user->process->original->host_samples.host.resident_bytes,
                            user->process->ledger->counts.pinned_peak_bytes);
    if (gpu->usage.held_bytes)
        own_bytes += smaller(gpu->total_bytes / 3, USUAL_SYSTEM_BYTES) +
                     (evidence->failure ? 0 : evidence_file_cache_bytes(evidence));
    uint64_t bytes = less_by(account->rows[ROW_HOST], own_bytes);
    account->is_neighbour_inferred = bytes;
    move(account, ROW_HOST, ROW_NEIGHBOURS, bytes);
}

/* Without NVML's sizes, a neighbour is what was gone at the first reading, beyond the launch's own
 * contexts. If NVML counts more processes than the launch has, it is all that is beyond them. */
static void sort_untracked(struct account *account)
{
    const struct gpu_snapshot *gpu = account->evidence->gpu;
    uint64_t contexts = larger(gpu->process_count, 1);
    account->rows[ROW_NEIGHBOURS] = gpu->others_bytes;
    account->rows[ROW_CONTEXTS] = gpu->untracked_bytes;
    if (evidence_is_shared(account->evidence)) {
        sort_shared(account);
        return;
    }
    uint64_t early_bytes = smaller(gpu->untracked_bytes, gpu->first_beyond_bytes);
    bool is_counted = gpu->listed_count > contexts;
    if (gpu->others_view != OTHERS_KNOWN &&
        (is_counted || (!gpu->listed_count &&
                        early_bytes > contexts * MOST_CONTEXT_BYTES + gpu->total_bytes / 100))) {
        uint64_t grown_bytes = gpu->untracked_bytes - early_bytes;
        bool has_arrived = is_counted && (early_bytes <= contexts * MOST_CONTEXT_BYTES ||
                                          grown_bytes > evidence_context_bytes(account->evidence));
        account->is_neighbour_inferred = true;
        move(account, ROW_CONTEXTS, ROW_NEIGHBOURS,
             less_by(has_arrived ? gpu->untracked_bytes : early_bytes,
                     contexts * LEAST_CONTEXT_BYTES));
    }
    uint64_t usual_bytes = evidence_context_bytes(account->evidence);
    if (account->rows[ROW_CONTEXTS] > usual_bytes)
        move(account, ROW_CONTEXTS, ROW_UNTRACKED,
             account->rows[ROW_CONTEXTS] - smaller(usual_bytes, contexts * MOST_CONTEXT_BYTES));
}

static enum row row_of_phase(enum phase phase)
{
    switch (phase) {
    case PHASE_CUDA_GRAPHS:
        return ROW_GRAPHS;
    case PHASE_COMMUNICATION:
        return ROW_COMMUNICATION;
    case PHASE_GRADIENTS:
    case PHASE_OPTIMIZER_STATE:
        return ROW_TRAINING;
    default:
        return phase_is_weights(phase) ? ROW_WEIGHTS : ROW_KEPT;
    }
}

/* Where the program has models, what it keeps from outside them it keeps by its own doing. */
static bool is_of_graph(const struct account *account, const struct kept *kept)
{
    const struct rounds *rounds = &account->evidence->work->rounds;
    const struct stack_role *role = evidence_role(account->evidence, kept->stack);
    /* Where something is trained, another call's graph may be that of the step. */
    if (account->evidence->work->optimizer && role->site != rounds->now.site)
        return false;
    return role_is_in_model(role) || !rounds->has_seen_model;
}

/* A pass with autograd off may return its layers' outputs. Two tensors from each, or any from its
 * attention, are keys and values. */
static bool is_left_cache(const struct account *account, const struct kept *kept)
{
    const struct stack_role *role = evidence_role(account->evidence, kept->stack);
    uint64_t layers = loading_layer_count(account->evidence, kept->label.phase);
    if (role->grad_mode != GRAD_OFF || kept->rounds > 2 || kept->count < LEAST_LAYERS ||
        (kept->label.phase != PHASE_LLM_ACTIVATIONS && kept->label.phase != PHASE_ACTIVATIONS))
        return false;
    return role_is_within(role, FRAME_ATTENTION) ||
           (role_is_within(role, FRAME_LAYER) && layers && kept->count >= 2 * layers);
}

/* Whether the line that made this appends to a KV cache, or makes one in the interrupted pass. */
static bool is_of_cache_line(const struct account *account, const struct kept *kept)
{
    const struct stack_role *role = evidence_role(account->evidence, kept->stack);
    if (!role_is_within(role, FRAME_ATTENTION) && !role->has_replaced)
        return false;
    if (role->has_replaced && is_left_cache(account, kept))
        return true;
    FOR_EACH (need, account->forecast.needs)
        if (need->kind == NEED_CACHE &&
            evidence_role(account->evidence, need->stack)->line == role->line)
            return true;
    return false;
}

enum row account_row_of(const struct account *account, const struct kept *kept)
{
    const struct purpose *purpose = &account->forecast.purpose;
    enum row row = row_of_phase(kept->label.phase);
    if (row != ROW_KEPT || stage_is_start_up(kept->label.stage))
        return kept->label.stage == STAGE_CAPTURE && row == ROW_KEPT ? ROW_GRAPHS : row;
    if (purpose->is_recording && !purpose->is_training && !kept->is_set_up &&
        is_of_graph(account, kept) &&
        purpose_may_save(evidence_role(account->evidence, kept->stack), kept->label.phase))
        return ROW_SAVED;
    if (kept->rounds >= (kept->label.phase == PHASE_KV_CACHE ? 4U : 3U) && !kept->is_levelled &&
        !kept->is_set_up)
        return ROW_PILED_UP;
    return kept->label.phase == PHASE_KV_CACHE ||
                   (purpose->is_training ? is_left_cache(account, kept)
                                         : is_of_cache_line(account, kept))
               ? ROW_GROWN_CACHE
               : ROW_KEPT;
}

static void sort_holders(struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu;
    const struct replay_process *failed = evidence->work ? evidence->failure->process : NULL;
    FOR_EACH (user, gpu->gpu->users) {
        const struct replay_process *process = user->process;
        bool is_stray = process != failed && account_stray_bytes(gpu, process);
        FOR_EACH (holder, gpu->holders) {
            if (holder->process != process)
                continue;
            enum row row = is_stray                          ? ROW_STRAY
                           : holder_is_set_aside(holder)     ? ROW_CACHE
                           : label_is_weights(holder->label) ? ROW_WEIGHTS
                           : process == failed               ? ROW_WORK
                                                             : row_of_phase(holder->label.phase);
            account->rows[row] += holder->bytes;
            account->pinned[row] += holder->stranded_bytes;
        }
        if (is_stray)
            move(account, ROW_CONTEXTS, ROW_STRAY,
                 gpu->untracked_bytes / larger(gpu->process_count, 1));
    }
}

static void sort_earlier(struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct work *work = evidence->work;
    move(account, ROW_WORK, ROW_WEIGHTS, work->loads.unnamed_bytes);
    FOR_EACH (kept, work->kept) {
        enum row row = account_row_of(account, kept);
        move(account, ROW_WORK, row, kept->bytes);
        account->pinned[row] += kept->stranded_bytes;
        account->pinned[ROW_WORK] = less_by(account->pinned[ROW_WORK], kept->stranded_bytes);
    }
    /* The earlier copy is the one too many, and so is the KV cache, unless it is a larger model's.
     */
    uint64_t copy_step = 0;
    FOR_EACH (load, work->loads.all) {
        if (load->original && (load->held_bytes || load == loading_current(evidence))) {
            move(account, ROW_WEIGHTS, ROW_COPY, load->original->held_bytes);
            copy_step = load->step;
        }
    }
    bool is_its_cache = 2 * account->rows[ROW_COPY] > account->rows[ROW_WEIGHTS];
    FOR_EACH (holder, evidence->gpu->holders)
        if (is_its_cache && holder->process == evidence->failure->process &&
            holder->first.step < copy_step && holder_is_set_aside(holder))
            move(account, ROW_CACHE, ROW_COPY,
                 holder->last.step < copy_step ? holder->bytes : holder->bytes / 2);
    FOR_EACH (load, work->loads.all)
        if (loading_is_wide(evidence, load))
            move(account, ROW_WEIGHTS, ROW_WIDTH,
                 smaller(load->held_bytes / 2,
                         less_by(account->rows[ROW_WEIGHTS], account->rows[ROW_WIDTH]) / 2));
}

bool account_is_full_of_weights(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct gpu_snapshot *gpu = evidence->gpu;
    uint64_t held_bytes = loading_held_bytes(evidence);
    if (loading_current(evidence))
        return less_by(usage_in_use(&gpu->usage), held_bytes) <
               (held_bytes + account->forecast.peak.bytes) / 4;
    unsigned percent =
        percent_of(held_bytes + account->pinned[ROW_WEIGHTS], evidence_capacity_bytes(evidence));
    if (evidence->failure && evidence->work->is_setting_aside &&
        !(account->rows[ROW_CACHE] && evidence->fraction_flag))
        return percent > 90 && evidence_failed_bytes(evidence) < held_bytes / 4;
    /* A program's own small cache may have taken the last of the room, so that nothing has run. */
    uint64_t cache_bytes = account->rows[ROW_CACHE];
    if (cache_bytes)
        return evidence->failure && !evidence->fraction_flag && evidence_has_tensors(evidence) &&
               cache_bytes < held_bytes / 8 && !rounds_have_passed(&evidence->work->rounds) &&
               percent + percent_of(cache_bytes, evidence_capacity_bytes(evidence)) > 95;
    if (!evidence->failure)
        return percent > 96;
    /* One buffer of an engine's own says less of a pass than its tensors do. */
    unsigned pass_percent = percent_of_gpu(account->forecast.peak.bytes, gpu);
    return percent > (pass_percent < 10 && evidence_has_tensors(evidence) ? 93
                      : pass_percent < 4                                  ? 96
                                                                          : 98);
}

bool account_is_mostly_stranded(const struct account *account)
{
    uint64_t bytes = account->rows[ROW_STRANDED], peak_bytes = account->forecast.peak.bytes;
    return bytes > 2 * peak_bytes || (less_by(bytes, account->pinned[ROW_WORK]) > peak_bytes &&
                                      percent_of_gpu(bytes, account->evidence->gpu) >= 10);
}

bool account_has_overlap(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct overlap *overlap = &evidence->work->overlap;
    return overlap->count && !evidence->work->is_loading &&
           !account->forecast.purpose.is_recording &&
           overlap->held_bytes >= evidence_shortfall_bytes(evidence) &&
           account->forecast.growth < 1.5 &&
           percent_of_gpu(overlap->held_bytes, evidence->gpu) >= 4;
}

uint64_t account_room_bytes(const struct account *account)
{
    return account->forecast.held_bytes + evidence_free_bytes(account->evidence) +
           account->rows[ROW_STRANDED];
}

/* On a larger GPU the same calls would have come, up to the first that failed here. After an
 * earlier failure they would have differed, and then only the bytes in use are sure. */
static struct deficit find_deficit(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    const struct failure *failure = evidence->failure;
    uint64_t shortfall_bytes = evidence_shortfall_bytes(evidence),
             cached_bytes = account->rows[ROW_STRANDED];
    bool is_cache_sure = !failure->follows_failures && evidence->summary->is_sound &&
                         !failure->process->ledger->counts.paged_segments &&
                         failure->memory != VLMT_POOLED;
    /* Neither a limit's own value nor an engine's reserve is known to the byte. */
    uint64_t least_bytes =
        evidence->happening == LIMIT_REFUSED
            ? 0
            : less_by(evidence_failed_bytes(evidence),
                      evidence->gpu->free_bytes + (is_cache_sure ? 0 : cached_bytes));
    /* Later tensors would have found a use for some of the cache, and have wasted some anew. */
    const struct forecast *forecast = &account->forecast;
    uint64_t rest_bytes = forecast->peak.bytes - forecast->held_bytes;
    bool wastes = evidence_has_tensors(evidence) && need_follows_input(forecast_failed(forecast));
    uint64_t waste_bytes =
        wastes ? smaller(account_waste_of(forecast->peak.bytes), rest_bytes / 2) : 0;
    uint64_t likely_bytes =
        less_by(rest_bytes + waste_bytes,
                evidence_free_bytes(evidence) + smaller(cached_bytes, rest_bytes) / 2);
    return (struct deficit){larger(least_bytes, 1),
                            larger(larger(likely_bytes, shortfall_bytes), 2 * MIB)};
}

static struct deficit find_refused_deficit(const struct evidence *evidence)
{
    const struct observed *observed = &evidence->setup->observed;
    bool is_short =
        (observed->refusal == REFUSAL_CONTEXT || observed->refusal == REFUSAL_NO_CACHE) &&
        observed->knows[FACT_AVAILABLE_BYTES];
    double bytes =
        observed->facts[FACT_REQUEST_CACHE_BYTES] - observed->facts[FACT_AVAILABLE_BYTES];
    uint64_t lacking_bytes =
        is_short && bytes > 0 && bytes < (double)RECORD_MAX_BYTES ? (uint64_t)bytes : 0;
    return (struct deficit){lacking_bytes, lacking_bytes};
}

struct account account_make(const struct evidence *evidence)
{
    struct account account = {evidence, .spike.phase = PHASE_COUNT};
    bool has_deficit = evidence->happening & (GPU_WAS_FULL | LIMIT_REFUSED) &&
                       evidence->failure->memory != VLMT_ADDRESSES;
    account.rows[ROW_FREE] = evidence->gpu->free_bytes;
    account.rows[ROW_STRANDED] = evidence->gpu->usage.cached_bytes;
    sort_untracked(&account);
    sort_holders(&account);
    if (has_deficit) {
        account.forecast = forecast_make(evidence);
        account.spike = spike_of(evidence, &account.forecast);
        sort_earlier(&account);
        account.deficit = find_deficit(&account);
    } else if (evidence->happening == ENGINE_GAVE_UP) {
        account.deficit = find_refused_deficit(evidence);
    }
    return account;
}
