#include "client/cli/report/wording.h"

enum { GAPS_NAMED = 3 };

human_t wording_share(double share)
{
    human_t human = {"-"};
    if (share == 0 || share == 1)
        snprintf(human.text, sizeof human.text, "%.0f%%", share * 100);
    else if (share > 0)
        snprintf(human.text, sizeof human.text, "%.1f%%", MIN(share * 100, 99.9));
    return human;
}

human_t wording_growth(const totals_t *totals)
{
    human_t human = human_size(totals->has_growth ? 0 : -1);
    if (totals->growth)
        snprintf(human.text, sizeof human.text, "%c%.32s", totals->growth < 0 ? '-' : '+',
                 human_size(llabs(totals->growth)).text);
    return human;
}

human_t wording_date(int64_t moment)
{
    return moment < 0 ? (human_t){"-"} : human_date(moment);
}

human_t wording_count(int64_t count, const char *noun)
{
    human_t human;
    snprintf(human.text, sizeof human.text, "%.26s %.11s%s", human_count(count).text, noun,
             count == 1 ? "" : "s");
    return human;
}

problem_t wording_watched(const site_t *site)
{
    const gaps_t *gaps = &site->gaps;
    if (!gaps->count)
        return (problem_t){"burpmq watched for failures during the whole period."};
    problem_t sentence;
    problem_set(&sentence,
                "burpmq watched for failures during %s of the period. It was not watching",
                wording_share(site_watched(site)).text);
    size_t named = MIN(gaps->count, GAPS_NAMED);
    for (size_t i = 0; i < named; i++) {
        gap_t gap = gaps->list[i];
        problem_set(&sentence, "%s%s from %s until %s", sentence.text, i ? ", or" : "",
                    human_date(gap.since).text,
                    gap.until == site->period->until ? "now" : human_date(gap.until).text);
    }
    if (named < gaps->count)
        problem_set(&sentence, "%s, or at %s", sentence.text,
                    wording_count((int64_t)(gaps->count - named), "later time").text);
    problem_set(&sentence, "%s.", sentence.text);
    return sentence;
}

problem_t wording_omissions(const totals_t *totals)
{
    problem_t sentence = {""};
    if (totals->unlisted)
        problem_set(&sentence,
                    "burp cannot list the backups of %s, whose attempts may be missing.%s",
                    wording_count(totals->unlisted, "client").text, totals->unmeasured ? " " : "");
    if (totals->unmeasured)
        problem_set(&sentence, "%sGrowth and duration leave out %s whose figures are not known.",
                    sentence.text, wording_count(totals->unmeasured, "backup").text);
    return sentence;
}

problem_t wording_absence(const site_t *site, const health_request_t *request)
{
    problem_t sentence = {"no clients"};
    if (site_has_failed(site))
        problem_set(&sentence, "%s: %s", burpmq_status_name(site->failure.status),
                    site->failure.problem.text);
    else if (request->filters.count)
        problem_set(&sentence, HEALTH_NONE_SELECTED);
    return sentence;
}
