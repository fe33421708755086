#include "client/cli/report/chart.h"

#include <string.h>

#include "base/runtime/human.h"

enum { WIDTH = 340, HEIGHT = 128, LEFT = 52, TOP = 8, BOTTOM = 108, SMALL_HEIGHT = 20 };

/* A value for each column, which is -1 where there is none. */
typedef struct {
    double values[PERIOD_COLUMNS_MAX];
    size_t count;
} series_t;

typedef struct {
    double base; /* from one unit to the next, as from seconds to minutes */
    human_t (*spell)(int64_t);
} unit_t;

/* 30m, not 30m00s */
static human_t round_duration(int64_t duration)
{
    human_t human = human_duration(duration);
    size_t size = strlen(human.text);
    if (size > 3 && strncmp(human.text + size - 3, "00", 2) == 0)
        human.text[size - 3] = '\0';
    return human;
}

static const unit_t counts = {1000, human_count}, bytes = {1024, human_size},
                    seconds = {60, round_duration};

static series_t series_new(const period_t *period)
{
    series_t series = {.count = period->columns};
    for (size_t i = 0; i < series.count; i++)
        series.values[i] = -1;
    return series;
}

static void series_add(series_t *series, size_t column, double value)
{
    if (value >= 0)
        series->values[column] = MAX(series->values[column], 0) + value;
}

static double series_max(const series_t *series)
{
    double most = -1;
    for (size_t i = 0; i < series->count; i++)
        most = MAX(most, series->values[i]);
    return most;
}

/* The top of an axis: a round value whose half is round too. */
static double round_up(double most, const unit_t *unit)
{
    static const double steps[] = {1,  2,  4,   6,   8,   10,  12,  16,  20,  30, 40,
                                   60, 80, 100, 120, 160, 200, 300, 400, 600, 800};
    for (double scale = 1;; scale *= unit->base)
        for (size_t i = scale > 1 ? 0 : 1; i < COUNT_OF(steps) && steps[i] < unit->base; i++)
            if (steps[i] * scale >= most)
                return steps[i] * scale;
}

static double x_of(const series_t *series, double column)
{
    return LEFT + (WIDTH - LEFT) * column / (double)series->count;
}

static double y_of(double value, double top)
{
    return BOTTOM - (BOTTOM - TOP) * value / top;
}

static void print_date(const period_t *period, size_t day, int x, const char *anchor)
{
    char label[24];
    struct tm date = period_date(period, day);
    strftime(label, sizeof label, period->rows > 1 ? "%-d %b %Y" : "%-d %b", &date);
    printf("<text x=\"%d\" y=\"%d\" text-anchor=\"%s\">%s</text>", x, HEIGHT - 5, anchor, label);
}

/* Opens a figure and draws its axes. Returns the value at the top. */
static double begin_figure(const period_t *period, const char *title, const series_t *series,
                           const unit_t *unit)
{
    double most = series_max(series), top = round_up(most, unit);
    printf("<figure><figcaption>%s</figcaption><svg class=\"chart\" viewBox=\"0 0 %d %d\">", title,
           WIDTH, HEIGHT);
    for (int half = 0; half <= (most < 0 ? 0 : 2); half++) {
        double value = top * half / 2, y = y_of(value, top);
        printf("<path class=\"rule\" d=\"M%d %.0fH%d\"/>"
               "<text x=\"%d\" y=\"%.0f\" text-anchor=\"end\">%s</text>",
               LEFT, y, WIDTH, LEFT - 6, y + 3,
               half ? unit->spell((int64_t)MIN(value, 0x1p62)).text : "0");
    }
    if (most < 0)
        printf("<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">No figures</text>",
               (LEFT + WIDTH) / 2, HEIGHT / 2);
    print_date(period, 0, LEFT, "start");
    print_date(period, period->days - 1, WIDTH, "end");
    return top;
}

static void end_figure(void)
{
    puts("</svg></figure>");
}

static void print_bars(const series_t *series, double top, const char *class)
{
    printf("<path class=\"%s\" stroke-width=\"%.1f\" d=\"", class,
           MIN(0.75 * (x_of(series, 1) - LEFT), 24));
    for (size_t i = 0; i < series->count; i++)
        if (series->values[i] >= 0) /* the smallest must still show */
            printf("M%.1f %dV%.1f", x_of(series, (double)i + 0.5), BOTTOM,
                   MIN(y_of(series->values[i], top), BOTTOM - 1.5));
    fputs("\"/>", stdout);
}

static void print_attempts(const site_t *site)
{
    series_t all = series_new(site->period), failed = all;
    for (size_t k = 0; k < site->count; k++) {
        for (size_t i = 0; i < all.count; i++) {
            const column_t *column = &site->clients[k]->columns[i];
            if (column->succeeded || column->failed)
                series_add(&all, i, column->succeeded + column->failed);
            if (column->failed)
                series_add(&failed, i, column->failed);
        }
    }
    double top =
        begin_figure(site->period,
                     site->period->rows > 1 ? "Attempts each week <small>failures in red</small>"
                                            : "Attempts each day <small>failures in red</small>",
                     &all, &counts);
    print_bars(&all, top, "attempts");
    print_bars(&failed, top, "failures");
    end_figure();
}

/* Before a client's first backup in the period, it counts with that backup's size. Otherwise the
 * clients that have not called yet would look like growth. */
static void print_size(const site_t *site)
{
    series_t sum = series_new(site->period);
    for (size_t k = 0; k < site->count; k++) {
        const history_t *client = site->clients[k];
        int64_t size = client->first.ended ? client->first.bytes : client->totals.bytes;
        for (size_t i = 0; client->verdict && i < sum.count; i++) {
            size = client->columns[i].last.ended ? client->columns[i].last.bytes : size;
            series_add(&sum, i, (double)size);
        }
    }
    double top =
        begin_figure(site->period, "Size <small>of the latest backups</small>", &sum, &bytes);
    if (sum.values[0] >= 0) {
        printf("<path class=\"area\" d=\"M%d %d", LEFT, BOTTOM);
        for (size_t i = 0; i < sum.count; i++)
            printf("V%.1fH%.1f", y_of(sum.values[i], top), x_of(&sum, (double)i + 1));
        printf("V%dz\"/>", BOTTOM);
    }
    end_figure();
}

static void print_duration(const site_t *site)
{
    series_t longest = series_new(site->period);
    for (size_t k = 0; k < site->count; k++)
        for (size_t i = 0; i < longest.count; i++)
            longest.values[i] =
                MAX(longest.values[i], (double)site->clients[k]->columns[i].longest);
    double top = begin_figure(site->period, "Duration <small>of the longest backup</small>",
                              &longest, &seconds);
    print_bars(&longest, top, "durations");
    end_figure();
}

void chart_print_site(const site_t *site)
{
    puts("<div class=\"charts\">");
    print_attempts(site);
    print_size(site);
    print_duration(site);
    puts("</div>");
}

static void print_small(const series_t *series, const char *class)
{
    size_t known = 0;
    for (size_t i = 0; i < series->count; i++)
        known += series->values[i] >= 0;
    if (known < 2) /* one value shows no trend */
        return;
    double most = series_max(series);
    printf(
        "<svg class=\"small %s\" viewBox=\"-.5 0 %zu %d\" preserveAspectRatio=\"none\"><path d=\"",
        class, series->count, SMALL_HEIGHT);
    for (size_t i = 0; i < series->count; i++)
        if (series->values[i] >= 0)
            printf("M%zu %dv-%.0f", i, SMALL_HEIGHT,
                   MAX(SMALL_HEIGHT * series->values[i] / MAX(most, 1), 1));
    fputs("\"/></svg>", stdout);
}

void chart_print_sizes(const period_t *period, const history_t *client)
{
    series_t sizes = series_new(period);
    for (size_t i = 0; i < sizes.count; i++) {
        if (client->columns[i].last.ended)
            sizes.values[i] = (double)client->columns[i].last.bytes;
        else if (i > 0)
            sizes.values[i] = sizes.values[i - 1];
    }
    print_small(&sizes, "sizes");
}

void chart_print_durations(const period_t *period, const history_t *client)
{
    series_t durations = series_new(period);
    for (size_t i = 0; i < durations.count; i++)
        durations.values[i] = (double)client->columns[i].longest;
    print_small(&durations, "durations");
}
