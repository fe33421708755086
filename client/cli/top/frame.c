#include "client/cli/top/frame.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/human.h"
#include "base/runtime/text.h"
#include "client/cli/fleet.h"
#include "client/cli/grid.h"

enum { BAR_LEAST = 4, BAR_PLAIN = 20, BAR_MOST = 30, NAME_LEAST = 8, ROOM_FOR_ELAPSED = 90 };

/* How long a question may go unanswered before the frame says so. */
#define SLOW_REPLY SECONDS(3)

typedef struct {
    size_t action_rows, server_rows; /* under each table's titles */
    size_t name_width, bar_width;
    bool has_elapsed;
    const char *full, *empty; /* the cells of a bar */
} layout_t;

/* The longest start of printable text that fits in `width` columns. */
static bytes_t fit(bytes_t text, size_t width)
{
    size_t size = 0;
    while (size < text.size) {
        char character[5] = "";
        size_t length = (size_t)MAX(mblen(text.data + size, text.size - size), 1);
        memcpy(character, text.data + size, MIN(length, sizeof character - 1));
        if (text_width(character) > width)
            break;
        width -= text_width(character);
        size += length;
    }
    return (bytes_t){text.data, size};
}

static void add_owned(grid_t *grid, char *text)
{
    grid_add(grid, text);
    free(text);
}

static void add_name(grid_t *grid, const char *name, size_t width)
{
    char *text = text_printable(bytes_of(name));
    bool is_long = text_width(text) > width;
    bytes_t start = fit(bytes_of(text), width - is_long);
    add_owned(grid, must_format("%.*s%s", BYTES_ARGS(start), is_long ? "…" : ""));
    free(text);
}

static char *spell_progress(int64_t percent, const layout_t *layout)
{
    char bar[BAR_MOST * sizeof "█"] = "", *end = bar;
    size_t full = (size_t)MAX(percent, 0) * layout->bar_width / 100;
    for (size_t i = 0; i < layout->bar_width; i++)
        end = stpcpy(end, i < full ? layout->full : layout->empty);
    return must_format("%s %3s%c", bar, human_count(percent).text, percent < 0 ? ' ' : '%');
}

static void add_action(grid_t *grid, const top_action_t *action, const layout_t *layout)
{
    int64_t rate = action->bytes_per_second;
    add_name(grid, action->client, layout->name_width);
    grid_add(grid, strcmp(action->phase, "unknown") == 0 ? "running" : action->phase);
    add_owned(grid, spell_progress(action->percent, layout));
    grid_add(grid, human_size(action->bytes_estimated ? action->bytes_estimated : -1).text);
    add_owned(grid, must_format("%s%s", human_size(rate).text, rate < 0 ? "" : "/s"));
    grid_add(grid, human_duration(action->quiet_seconds).text);
    if (layout->has_elapsed)
        grid_add(grid, human_duration(action->elapsed_seconds).text);
}

static size_t count_actions(const top_watch_t *watch)
{
    size_t count = 0;
    for (size_t i = 0; i < watch->count; i++)
        count += watch->servers[i].actions.count;
    return count;
}

static bool is_late(const top_question_t *question, nanos_t now)
{
    return question->id && now - question->asked_at >= SLOW_REPLY;
}

static bool have_all_answered(const top_watch_t *watch, nanos_t now)
{
    for (size_t i = 0; i < watch->count; i++)
        if (!watch->servers[i].clients.answer.json || is_late(&watch->servers[i].clients, now))
            return false;
    return watch->count > 0;
}

/* When they don't all fit, the last row counts the rest. */
static size_t count_shown(size_t count, size_t rows)
{
    return count <= rows ? count : rows - 1;
}

static void write_actions(FILE *out, const top_watch_t *watch, const layout_t *layout, nanos_t now)
{
    size_t count = count_actions(watch), shown = count_shown(count, layout->action_rows), row = 0;
    grid_t *grid =
        grid_new(layout->has_elapsed ? "SERVER,CLIENT,PHASE,PROGRESS,>SIZE,>RATE,>QUIET,>ELAPSED"
                                     : "SERVER,CLIENT,PHASE,PROGRESS,>SIZE,>RATE,>QUIET");
    for (size_t s = 0; s < watch->count; s++) {
        const top_server_t *server = &watch->servers[s];
        for (size_t a = 0; a < server->actions.count && row < shown; a++, row++) {
            add_name(grid, server->name, layout->name_width);
            add_action(grid, &server->actions.items[a], layout);
        }
    }
    grid_write(&grid, out);
    if (shown < count)
        fprintf(out, "and %zu more\n", count - shown);
    if (!count)
        fputs(have_all_answered(watch, now) ? "Nothing is running.\n"
                                            : "Nothing is known to be running.\n",
              out);
}

static const char *state_of(const top_question_t *question, nanos_t now)
{
    if (question->answer.failure.status != BURPMQ_OK)
        return "down";
    return question->answer.json && !is_late(question, now) ? "up" : "waiting";
}

static char *spell_trouble(const top_question_t *question, nanos_t now)
{
    if (question->answer.failure.status != BURPMQ_OK || !is_late(question, now))
        return text_printable(bytes_of(question->answer.failure.problem.text));
    return must_format("no reply for %s",
                       human_duration((now - question->asked_at) / SECONDS(1)).text);
}

/* Such as "warning: 1 failed, 38 good". A narrow terminal cuts the end, so the good come last. */
static char *spell_health(const health_server_t *health)
{
    if (!health->name)
        return must_format("-");
    if (health->failure.status != BURPMQ_OK)
        return must_format("unknown: %s", health->failure.problem.text);
    if (!health->tally.clients)
        return must_format("unknown: no clients");
    static const verdict_state_t order[VERDICT_STATE_COUNT] = {
        VERDICT_FAILED, VERDICT_NEVER, VERDICT_UNKNOWN, VERDICT_EMPTY,
        VERDICT_SHRUNK, VERDICT_OLD,   VERDICT_RUNNING, VERDICT_GOOD};
    problem_t text;
    problem_set(&text, "%s", severity_name(health->tally.worst));
    const char *separator = ":";
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        int64_t count = (int64_t)health->tally.in_state[order[i]];
        if (!count)
            continue;
        problem_set(&text, "%s%s %s %s", text.text, separator, human_count(count).text,
                    verdict_state_name(order[i]));
        separator = ",";
    }
    return must_copy(bytes_of(text.text));
}

static void add_server(grid_t *grid, const top_server_t *server, nanos_t now)
{
    bool has_latency = server->latency_microseconds >= 0 && server->clients.answer.json;
    double milliseconds = (double)server->latency_microseconds / 1000;
    grid_add(grid, state_of(&server->clients, now));
    grid_add(grid, human_count(server->workers).text);
    grid_add(grid, human_count(server->queued).text);
    if (has_latency)
        add_owned(grid, must_format("%.*f ms", milliseconds < 100 ? 1 : 0, milliseconds));
    else
        grid_add(grid, "-");
    char *trouble = spell_trouble(&server->clients, now);
    char *health = spell_health(&server->health);
    grid_add_rest(grid, *trouble ? trouble : health);
    free(health);
    free(trouble);
}

static void write_servers(FILE *out, const top_watch_t *watch, const layout_t *layout, nanos_t now)
{
    size_t shown = count_shown(watch->count, layout->server_rows);
    grid_t *grid = grid_new("SERVER,STATE,>WORKERS,>QUEUED,>LATENCY,HEALTH");
    /* Those in trouble come first, so that a short terminal does not hide them. */
    for (size_t pass = 0, row = 0; pass < 2; pass++) {
        for (size_t i = 0; i < watch->count && row < shown; i++) {
            const top_server_t *server = &watch->servers[i];
            if ((strcmp(state_of(&server->clients, now), "up") == 0) != (pass == 1))
                continue;
            add_name(grid, server->name, layout->name_width);
            add_server(grid, server, now);
            row++;
        }
    }
    grid_write(&grid, out);
    if (shown < watch->count)
        fprintf(out, "and %zu more\n", watch->count - shown);
    if (!watch->count) {
        char *trouble = spell_trouble(&watch->stats, now);
        const char *otherwise = watch->stats.answer.json ? FLEET_IS_EMPTY : "asking the broker";
        fprintf(out, "%s\n", *trouble ? trouble : otherwise);
        free(trouble);
    }
}

static char *draw(const top_watch_t *watch, const layout_t *layout, nanos_t now)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    write_actions(out, watch, layout, now);
    fputc('\n', out);
    write_servers(out, watch, layout, now);
    fclose(out);
    return must(text);
}

/* The width of the table of actions. Its line of titles is that wide, and is ASCII. */
static size_t measure(const top_watch_t *watch, const layout_t *layout, nanos_t now)
{
    char *text = draw(watch, layout, now);
    size_t width = strcspn(text, "\n");
    free(text);
    return width;
}

/* Names are shortened only if they don't fit beside the shortest bar. Spare room goes to the bar.
 */
static layout_t lay_out(const top_watch_t *watch, top_size_t size, nanos_t now)
{
    size_t rows = MAX(size.rows, 5) - 3; /* less two lines of titles and the one between */
    size_t action_rows = MIN(MAX(count_actions(watch), 1), rows - rows / 2);
    size_t server_rows = MIN(MAX(watch->count, 1), rows - action_rows);
    layout_t layout = {
        .action_rows = rows - server_rows,
        .server_rows = server_rows,
        .name_width = MAX(size.columns / 2, NAME_LEAST),
        .bar_width = BAR_LEAST,
        .has_elapsed = size.columns >= ROOM_FOR_ELAPSED,
        .full = "█",
        .empty = "░",
    };
    size_t width;
    while ((width = measure(watch, &layout, now)) > size.columns && layout.name_width > NAME_LEAST)
        layout.name_width--;
    if (width < size.columns)
        layout.bar_width = MIN(BAR_LEAST + size.columns - width, BAR_MOST);
    return layout;
}

static void crop(char *text, top_size_t size)
{
    bytes_t rest = bytes_of(text);
    for (size_t row = 0; row < size.rows && rest.size; row++) {
        bytes_t line = fit(bytes_take_until(&rest, '\n'), size.columns);
        bytes_skip(&rest, "\n");
        memmove(text, line.data, line.size);
        text += line.size;
        *text++ = '\n';
    }
    *text = '\0';
}

char *top_frame(const top_watch_t *watch, const top_size_t *size, nanos_t now)
{
    static const layout_t plain = {SIZE_MAX, SIZE_MAX, SIZE_MAX, BAR_PLAIN, true, "#", "."};
    if (!size)
        return draw(watch, &plain, now);
    layout_t layout = lay_out(watch, *size, now);
    char *text = draw(watch, &layout, now);
    crop(text, *size);
    return text;
}
