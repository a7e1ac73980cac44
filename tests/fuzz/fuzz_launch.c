/* Two processes: as one launch for `report` and `top`, and as two for `diff`. Each is written as
 * for fuzz_records.c. Between them stand NEXT, and 8 bytes that say how much later the second
 * starts. */
#include "analyzer/render/live_frame.h"
#include "fuzz.h"

static void watch(struct launch_files *launch, FILE *out)
{
    struct live *live = live_new(launch, true);
    live_advance(live);
    struct live_report report = live_report_make(live, NULL);
    render_live(&report, launch->id, 24, out);
    live_free(live);
}

static void compare(const struct launch_files *launch, FILE *out, FILE *page)
{
    struct launch_files sides[SIDE_COUNT];
    struct postmortem *reports[SIDE_COUNT];
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        struct trace *trace = &launch->traces.items[side];
        sides[side] =
            (struct launch_files){launch->id, trace->header.start_time_us, .traces = {trace, 1}};
        reports[side] = postmortem_of(
            &sides[side], &(struct postmortem_request){.skips_start_up = true,
                                                       .extras = html_format.comparison_extras});
    }
    struct comparison comparison = comparison_make(reports[SIDE_A], reports[SIDE_B]);
    text_format.render_comparison(&comparison, out);
    json_format.render_comparison(&comparison, out);
    html_format.render_comparison(&comparison, page);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        replay_free(reports[side]->summary->replay);
}

static void take_launch(struct launch_files *launch, enum moment_kind kind)
{
    char *text;
    size_t size;
    FILE *out = need(open_memstream(&text, &size)), *page = need(fopen("/dev/null", "w"));
    report_on_launch(launch, kind);
    watch(launch, out);
    if (launch->traces.count == SIDE_COUNT)
        compare(launch, out, page);
    fclose(page);
    fclose(out);
    require_harmless(keep(text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char divider[] = "NEXT";
    uint64_t delay_us;
    const uint8_t *middle = memmem(data, size, divider, strlen(divider));
    size_t first_size = middle ? (size_t)(middle - data) : 0;
    size_t second_at = first_size + strlen(divider) + sizeof delay_us;
    if (first_size < 2 || second_at + 2 > size)
        return 0;
    memcpy(&delay_us, middle + strlen(divider), sizeof delay_us);
    write_records(1, START_US, data, first_size);
    write_records(2, START_US + delay_us, data + second_at, size - second_at);

    char *folder = (char *)scratch_path("");
    struct launches launches = launches_find(&folder, 1);
    FOR_EACH (launch, launches.all)
        take_launch(launch, moment_of(data));
    launches_close(&launches);
    keep_no_more(NULL);
    return 0;
}
