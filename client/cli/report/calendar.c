#include "client/cli/report/calendar.h"

/* A day is a square of CELL units. The dashes in style.css depend on that. */
enum { CELL = 10, PIXELS_MAX = 6 * PERIOD_COLUMNS_MAX, DATE_PIXELS = 40, MONTH_PIXELS = 22 };

/* What the site adds to a client's DAY_SUCCEEDED and DAY_FAILED. */
enum {
    DAY_IN_GAP = 4, /* all of it, or a part */
    DAY_UNSEEN = 8  /* if it has no attempt, that proves nothing */
};

#define DAY_OUTCOME (DAY_SUCCEEDED | DAY_FAILED)

/* A mark is for the days whose bits under `mask` are `value`. Without a `shape`, each run of such
 * days is one line, which the style sheet cuts into dashes. That keeps a large page small. */
static const struct {
    const char *class, *meaning;
    unsigned mask, value;
    const char *shape; /* from the middle of the cell's left edge */
} marks[] = {
    {"gap", "not watched, or only in part", DAY_IN_GAP, DAY_IN_GAP},
    {"none", "no attempt", DAY_OUTCOME | DAY_UNSEEN, 0},
    {"good", "succeeded", DAY_OUTCOME, DAY_SUCCEEDED},
    {"both", "failed and succeeded", DAY_OUTCOME, DAY_OUTCOME, "m.5 4h9l-4.5-8.5z"},
    {"bad", "failed", DAY_OUTCOME, DAY_FAILED, "m1.7-3.3l6.6 6.6m0-6.6l-6.6 6.6"},
};

void calendar_init(calendar_t *calendar, const site_t *site)
{
    const period_t *period = calendar->period = site->period;
    for (size_t day = 0; day < period->days; day++) {
        int64_t since = MAX(period->midnights[day], period->since);
        int64_t until = MIN(period->midnights[day + 1], period->until);
        int64_t unwatched = gaps_within(&site->gaps, since, until);
        bool unseen = unwatched == until - since || since > period->midnights[day];
        calendar->days[day] = (uint8_t)((unwatched ? DAY_IN_GAP : 0) | (unseen ? DAY_UNSEEN : 0));
    }
}

static size_t cell_pixels(const period_t *period)
{
    return period->rows > 1 ? 6 : MIN(PIXELS_MAX / period->columns, 10);
}

static size_t calendar_width(const period_t *period)
{
    return cell_pixels(period) * period->columns;
}

/* Mondays for a strip, and months for weeks. */
void calendar_print_heading(const period_t *period)
{
    size_t free_from = 0, width = MAX(calendar_width(period), DATE_PIXELS);
    size_t label_width = period->rows > 1 ? MONTH_PIXELS : DATE_PIXELS;
    printf("<th style=\"width:%zupx\"><svg class=\"dates\" height=\"14\">", width);
    for (size_t day = 0; day < period->days; day++) {
        struct tm date = period_date(period, day);
        size_t x = period_column_of(period, day) * cell_pixels(period);
        bool starts =
            period->rows > 1 ? date.tm_mday == 1 : date.tm_wday == 1 || (!day && period->days < 12);
        if (!starts || x < free_from || x + label_width > width)
            continue;
        char label[16];
        strftime(label, sizeof label, period->rows > 1 ? "%b" : "%-d %b", &date);
        printf("<path d=\"M%zu.5 2v12\"/><text x=\"%zu\" y=\"11\">%s</text>", x, x + 3, label);
        free_from = x + label_width;
    }
    fputs("</svg>", stdout);
}

static void print_marks(const period_t *period, const uint8_t *days, size_t mark)
{
    bool opened = false;
    unsigned mask = marks[mark].mask, value = marks[mark].value;
    for (size_t day = 0; day < period->days; day++) {
        bool continues_run = day >= period->rows && (days[day - period->rows] & mask) == value;
        if ((days[day] & mask) != value || (continues_run && !marks[mark].shape))
            continue;
        if (!opened)
            printf("<path class=\"%s\" d=\"", marks[mark].class);
        opened = true;
        printf("M%zu %zu", period_column_of(period, day) * CELL,
               period_row_of(period, day) * CELL + CELL / 2);
        size_t length = 0;
        for (size_t d = day; d < period->days && (days[d] & mask) == value; d += period->rows)
            length += CELL;
        if (marks[mark].shape)
            fputs(marks[mark].shape, stdout);
        else
            printf("h%zu", length);
    }
    fputs(opened ? "\"/>" : "", stdout);
}

void calendar_print(const calendar_t *calendar, const history_t *client)
{
    const period_t *period = calendar->period;
    uint8_t days[PERIOD_DAYS_MAX];
    for (size_t day = 0; day < period->days; day++)
        days[day] = (uint8_t)(client->days[day] | (client->totals.unlisted ? DAY_IN_GAP | DAY_UNSEEN
                                                                           : calendar->days[day]));
    printf("<svg class=\"days\" width=\"%zu\" viewBox=\"0 0 %zu %zu\">", calendar_width(period),
           period->columns * CELL, period->rows * CELL);
    for (size_t mark = 0; mark < COUNT_OF(marks); mark++)
        print_marks(period, days, mark);
    fputs("</svg>", stdout);
}

void calendar_print_legend(const period_t *period)
{
    fputs("<p class=\"legend\">", stdout);
    for (size_t mark = 0; mark < COUNT_OF(marks); mark++)
        printf("<span><svg class=\"days\" width=\"11\" viewBox=\"0 0 10 10\">"
               "<path class=\"%s\" d=\"M0 5%s\"/></svg> %s</span>",
               marks[mark].class, marks[mark].shape ? marks[mark].shape : "h10",
               marks[mark].meaning);
    if (period->rows > 1)
        fputs("<span>Each column is a week, with Monday at the top.</span>", stdout);
    puts("</p>");
}
