#include "worker/inventory/verdict.h"

#include "base/runtime/human.h"

enum {
    CLOCK_SLACK = 300, /* seconds by which a burp server's clock may be ahead of ours */

    /* A client that usually has less than this can halve for any reason. */
    TINY_FILES = 20,
    TINY_BYTES = 10 << 20,
};

evidence_t evidence_of(const history_t *history)
{
    const past_backup_t *latest = history_latest(history);
    return (evidence_t){
        .listed = true,
        .latest = history->latest,
        .ended = latest ? backup_ended(latest) : 0,
        .figures = backup_has_figures(latest) ? latest->figures : NO_FIGURES,
        .usual = history_usual(history),
    };
}

/* What can be wrong with the latest backup. Where several apply, the first is its state. */
typedef enum { NEVER_MADE, UNKNOWN, EMPTY, SHRUNK, OLD, GOOD } finding_t;

static bool has_shrunk(int64_t value, int64_t usual, int64_t tiny, const health_limits_t *limits)
{
    return value >= 0 && usual >= tiny && value * 100 < usual * limits->shrink;
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static bool check_size(const evidence_t *evidence, const health_limits_t *limits, problem_t *note)
{
    int64_t files = evidence->figures.files, bytes = evidence->figures.bytes;
    if (has_shrunk(files, evidence->usual.files, TINY_FILES, limits))
        return FAIL(note, "%s file%s, usually %s", human_count(files).text, plural(files),
                    human_count(evidence->usual.files).text);
    if (has_shrunk(bytes, evidence->usual.bytes, TINY_BYTES, limits))
        return FAIL(note, "%s, usually %s", human_size(bytes).text,
                    human_size(evidence->usual.bytes).text);
    return true;
}

static bool check_age(int64_t age, const health_limits_t *limits, problem_t *note)
{
    if (age < -CLOCK_SLACK)
        return FAIL(note, "dated in the future: check the clocks");
    return age <= limits->warn ||
           FAIL(note, "older than %s",
                human_period(age > limits->crit ? limits->crit : limits->warn).text);
}

static finding_t examine(const evidence_t *evidence, const health_limits_t *limits, int64_t age,
                         problem_t *note)
{
    const figures_t *figures = &evidence->figures;
    if (evidence->doubt) {
        problem_set(note, "%s", evidence->doubt);
        return UNKNOWN;
    }
    if (!evidence->latest.number) {
        problem_set(note, "no finished backup");
        return NEVER_MADE;
    }
    if (figures->files == 0) {
        problem_set(note, "0 files");
        if (evidence->usual.files > 0)
            problem_set(note, "0 files, %s before", human_count(evidence->usual.files).text);
        return EMPTY;
    }
    if (!check_size(evidence, limits, note))
        return SHRUNK;
    if (!check_age(age, limits, note))
        return OLD;
    if (figures->warnings > 0)
        problem_set(note, "%s warning%s", human_count(figures->warnings).text,
                    plural(figures->warnings));
    return GOOD;
}

verdict_t verdict_of(const evidence_t *evidence, const health_limits_t *limits, int64_t now)
{
    static const verdict_t verdicts[] = {
        [NEVER_MADE] = {"never", "critical"}, [UNKNOWN] = {"unknown", "unknown"},
        [EMPTY] = {"empty", "warning"},       [SHRUNK] = {"shrunk", "warning"},
        [OLD] = {"old", "warning"},           [GOOD] = {"good", "ok"},
    };
    int64_t age = now - evidence->ended;
    problem_t note = {""};
    finding_t finding = examine(evidence, limits, age, &note);
    verdict_t verdict = {verdicts[finding].state, verdicts[finding].severity, note};
    if (evidence->failure) {
        verdict.state = "failed";
        verdict.severity = "warning";
        problem_set(&verdict.note, "%s", evidence->failure);
    } else if (evidence->running && evidence->listed) {
        verdict.state = "running";
    }
    if (evidence->listed && (!evidence->latest.number || age > limits->crit))
        verdict.severity = "critical";
    return verdict;
}
