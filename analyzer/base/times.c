/* Formats and reads times. */
#include "analyzer/base/times.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "analyzer/base/arena.h"
#include "common/base/text.h"

#define DAY_US (86400ULL * SECOND_US)

static const char *format_date(uint64_t date_us, const char *layout)
{
    char text[64] = "";
    struct tm parts;
    time_t seconds = (time_t)(date_us / SECOND_US);
    if (gmtime_r(&seconds, &parts))
        strftime(text, sizeof text, layout, &parts);
    return format("%s", text);
}

const char *time_iso(uint64_t date_us)
{
    return format("%s.%03uZ", format_date(date_us, "%Y-%m-%dT%H:%M:%S"),
                  (unsigned)(date_us / 1000 % 1000));
}

const char *time_readable(uint64_t date_us)
{
    return format_date(date_us, "%Y-%m-%d %H:%M:%S UTC");
}

const char *time_span(uint64_t span_us)
{
    unsigned long long seconds = span_us / SECOND_US;
    if (!seconds)
        return format("%u ms", (unsigned)(span_us / 1000));
    if (seconds < 60)
        return format("%llu.%u s", seconds, (unsigned)(span_us / 100000 % 10));
    if (seconds < 3600)
        return format("%llum %02llus", seconds / 60, seconds % 60);
    return format("%lluh %02llum", seconds / 3600, seconds / 60 % 60);
}

static bool parse_span(const char *text, uint64_t *span_us)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"ms", 0.001}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}};
    double seconds = 0;
    do {
        char *end;
        double count = strtod(text, &end);
        if (end == text || end != text + strspn(text, "0123456789."))
            return false;
        text = end + strspn(end, " ");
        size_t i = 0;
        while (i < COUNT(units) && strncmp(text, units[i].name, strlen(units[i].name)) != 0)
            i++;
        if (i == COUNT(units) && (*text || seconds > 0))
            return false;
        seconds += count * (i < COUNT(units) ? units[i].seconds : 1);
        text += i < COUNT(units) ? strlen(units[i].name) : 0;
        text += strspn(text, " ");
    } while (*text);
    *span_us = seconds < 1e10 ? (uint64_t)(seconds * SECOND_US) : 0;
    return seconds < 1e10;
}

static bool parse_date(const char *text, const char *layout, uint64_t *date_us)
{
    struct tm parts = {.tm_year = 70, .tm_mday = 1};
    char *rest = strptime(text, layout, &parts);
    if (!rest || parts.tm_year < 70)
        return false;
    double fraction = *rest == '.' ? strtod(rest, &rest) : 0;
    if (fraction >= 1 || !text_matches("|Z| UTC", rest))
        return false;
    *date_us = (uint64_t)timegm(&parts) * SECOND_US + (uint64_t)(fraction * SECOND_US + 0.5);
    return true;
}

bool time_parse(const char *text, uint64_t start_us, uint64_t *date_us)
{
    uint64_t value;
    if (parse_span(text, &value)) {
        *date_us = start_us + value;
        return true;
    }
    if (parse_date(text, "%H:%M:%S", &value)) {
        *date_us = start_us - start_us % DAY_US + value;
        *date_us += *date_us + SECOND_US <= start_us ? DAY_US : 0;
        return true;
    }
    return parse_date(text, "%Y-%m-%dT%H:%M:%S", date_us) ||
           parse_date(text, "%Y-%m-%d %H:%M:%S", date_us);
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND_US + (uint64_t)now.tv_nsec / 1000;
}

uint64_t time_now_us(void)
{
    return read_clock(CLOCK_REALTIME);
}

uint64_t time_steady_us(void)
{
    return read_clock(CLOCK_MONOTONIC);
}
