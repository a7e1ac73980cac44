/* The lead is a cause that covers the deficit alone, or the largest of the fewest that do together.
 */
#include "analyzer/diagnose/rank.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/diagnose/causes/cause.h"
#include "analyzer/diagnose/undetermined.h"

#define CAUSE_ROW(name, happenings) {find_##name, happenings},
struct cause rank_causes[] = {CAUSES(CAUSE_ROW)};
const size_t rank_cause_count = COUNT(rank_causes);

enum {
    /* One that does not lead is told if it is this share of the GPU, or of the deficit. */
    TOLD_PERCENT = 2,
    TOLD_DEFICIT_PERCENT = 25,
};

static int by_bytes(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return a->excess_bytes != b->excess_bytes ? COMPARE(b->excess_bytes, a->excess_bytes)
                                              : strcmp(a->id, b->id);
}

static int by_standing(const void *left, const void *right)
{
    const struct finding *a = left, *b = right;
    return a->standing != b->standing ? COMPARE(a->standing, b->standing) : by_bytes(a, b);
}

static bool is_enough(const struct account *account, const struct finding *finding)
{
    return finding->excess_bytes + finding->knock_on_bytes >= account->deficit.likely_bytes;
}

/* The rest of the pass may need more than the forecast says, and the next pass more than this. */
static finding_list one_beyond_doubt(const struct account *account, finding_list claims)
{
    /* With autograd on, every part of the model that is yet to run adds to the peak. */
    bool is_open_ended =
        account->forecast.purpose.is_recording && account->forecast.source != FORECAST_BY_PASS;
    const struct forecast *forecast = &account->forecast;
    uint64_t possible_bytes =
        forecast->source == FORECAST_GUESSED && account->spike.kind == NEED_LOGITS
            ? what_if(forecast->needs, &(struct edit){.growth = 1}).bytes - forecast->peak.bytes
            : 0;
    FOR_EACH (claim, claims) {
        uint64_t doubt_bytes =
            possible_bytes / 2 +
            less_by(account->forecast.peak.bytes, claim->pass_bytes) / (is_open_ended ? 1 : 3);
        if (claim->standing <= STANDING_WASTE && is_enough(account, claim) &&
            (claim->is_sure || claim->excess_bytes >= account->deficit.likely_bytes + doubt_bytes))
            return (finding_list){claim, 1};
    }
    return (finding_list){0};
}

static finding_list one_alone(const struct account *account, finding_list claims,
                              enum standing lowest)
{
    FOR_EACH (claim, claims)
        if (claim->standing <= lowest && is_enough(account, claim))
            return (finding_list){claim, 1};
    return (finding_list){0};
}

static finding_list fewest_together(const struct account *account, finding_list claims,
                                    enum standing lowest)
{
    finding_list set = {0};
    FOR_EACH (claim, claims)
        if (claim->standing <= lowest)
            *LIST_ADD(set) = *claim;
    LIST_SORT(set, by_bytes);
    uint64_t bytes = 0, knock_on_bytes = 0; /* the knock-ons may be each other's bytes */
    for (size_t i = 0; i < set.count; i++) {
        bytes += set.items[i].excess_bytes;
        keep_larger(&knock_on_bytes, set.items[i].is_own_need ? 0 : set.items[i].knock_on_bytes);
        if (bytes + knock_on_bytes >= account->deficit.likely_bytes)
            return (finding_list){set.items, i + 1};
    }
    return (finding_list){0};
}

/* A smaller model or cache cures nearly anything, so faults that explain it together come first. */
static finding_list choose_leads(const struct account *account, finding_list claims)
{
    finding_list leads = one_beyond_doubt(account, claims);
    leads = leads.count ? leads : one_alone(account, claims, STANDING_WORK);
    leads = leads.count ? leads : fewest_together(account, claims, STANDING_WASTE);
    leads = leads.count ? leads : one_alone(account, claims, STANDING_AID);
    return leads.count ? leads : fewest_together(account, claims, STANDING_BASELINE);
}

static bool has_id(finding_list findings, const char *id)
{
    FOR_EACH (finding, findings)
        if (!strcmp(finding->id, id))
            return true;
    return false;
}

static bool is_worth_telling(const struct account *account, const struct finding *claim,
                             const struct finding *lead)
{
    if (claim->standing <= STANDING_WASTE)
        return percent_of_gpu(claim->excess_bytes, account->evidence->gpu) >= TOLD_PERCENT ||
               !account->deficit.likely_bytes ||
               percent_of(claim->excess_bytes, account->deficit.likely_bytes) >=
                   TOLD_DEFICIT_PERCENT;
    if (claim->standing == STANDING_AID)
        return lead->is_own_need;
    return lead->is_own_need && claim->standing != STANDING_BASELINE && is_enough(account, claim);
}

static const char *lack_sentence(const struct deficit *deficit)
{
    if (deficit->least_bytes < MIB)
        return format("It lacked about %s.", BYTES(deficit->likely_bytes));
    return deficit->likely_bytes > deficit->least_bytes + deficit->least_bytes / 10
               ? format("It lacked at least %s, and likely %s.", BYTES(deficit->least_bytes),
                        BYTES(deficit->likely_bytes))
               : format("It lacked at least %s.", BYTES(deficit->least_bytes));
}

static const char *sum_sentence(const struct account *account, finding_list told, size_t lead_count)
{
    const char *sum = "";
    for (size_t i = 0; i < told.count; i++) {
        const struct finding *finding = &told.items[i];
        if (!finding->title || finding->excess_bytes < MIB)
            continue;
        const char *verdict =
            lead_count > 1 && i < lead_count
                ? i + 1 < lead_count ? "not enough alone" : "enough together"
            : !is_enough(account, finding) ? "not enough"
            : finding->excess_bytes < account->deficit.likely_bytes
                ? format("enough, with the %s or more that it ties up",
                         BYTES(larger(account->deficit.likely_bytes - finding->excess_bytes, MIB)))
                : "enough alone";
        sum = format("%s%s%s %s, %s", sum, *sum ? "; " : "", finding->title,
                     BYTES(finding->excess_bytes), verdict);
    }
    return *sum ? format(" %c%s.", toupper((unsigned char)*sum), sum + 1) : "";
}

/* A fix that does not make the work fit is not offered, and none is offered twice. */
static void weed_fixes(const struct account *account, finding_list told, size_t lead_count)
{
    bool is_offered[CHANGE_KIND_COUNT] = {0};
    for (size_t i = 0; i < told.count; i++) {
        struct finding *finding = &told.items[i];
        bool helps =
            i < lead_count || finding->standing >= STANDING_AID || is_enough(account, finding);
        size_t kept = 0;
        FOR_EACH (fix, finding->fixes) {
            if (lead_count > 1 && i < lead_count && !fix->change.factor)
                fix->text = format("%s The other cause%s must go too.", fix->text,
                                   lead_count > 2 ? "s" : "");
            fix->change.is_replayed &= account->forecast.source != FORECAST_GUESSED;
            if (helps && !is_offered[fix->change.kind])
                finding->fixes.items[kept++] = *fix;
        }
        finding->fixes.count = kept;
        finding->futile.count = i < lead_count ? finding->futile.count : 0;
        FOR_EACH (fix, finding->fixes)
            is_offered[fix->change.kind] = fix->change.kind != CHANGE_OTHER;
    }
}

struct diagnosis rank(const struct account *account)
{
    const struct evidence *evidence = account->evidence;
    finding_list claims = {0}, told = {0};
    for (size_t i = 0; i < rank_cause_count; i++) {
        struct finding finding = rank_causes[i].happenings & evidence->happening
                                     ? rank_causes[i].find(account)
                                     : NO_FINDING;
        if (finding.id)
            *LIST_ADD(claims) = finding;
    }
    LIST_SORT(claims, by_standing);

    finding_list leads = choose_leads(account, claims);
    FOR_EACH (lead, leads)
        *LIST_ADD(told) = *lead;
    if (!told.count && evidence->failure)
        *LIST_ADD(told) = undetermined(account);
    size_t lead_count = told.count;
    FOR_EACH (claim, claims)
        if (!has_id(told, claim->id) &&
            (claim->standing == STANDING_REMARK ||
             (lead_count && is_worth_telling(account, claim, told.items))))
            *LIST_ADD(told) = *claim;
    if (account->deficit.likely_bytes && lead_count)
        EVIDENCE(told.items[0], "%s%s", lack_sentence(&account->deficit),
                 sum_sentence(account, told, lead_count));
    weed_fixes(account, told, lead_count);
    return (struct diagnosis){told, lead_count && evidence->happening != NOTHING_FAILED};
}
