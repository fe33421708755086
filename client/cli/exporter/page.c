#include "client/cli/exporter/page.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/runtime/text.h"

series_t page_begin(FILE *out, const char *metric, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", metric, help, metric, type);
    return (series_t){out, metric};
}

/* A label must be UTF-8, so other bytes are spelled \xNN. So is the backslash of a name's own
 * "\x": otherwise two names could share a series. */
static void write_text(FILE *out, bytes_t text)
{
    while (text.size) {
        char *printable = text_printable(bytes_take_until(&text, '\\'));
        for (const char *c = printable; *c; c++) {
            if (*c == '\\' || *c == '"')
                putc('\\', out);
            putc(*c, out);
        }
        free(printable);
        if (bytes_skip(&text, "\\"))
            fputs(bytes_start_with(text, "x") ? "\\\\x5c" : "\\\\", out);
    }
}

static void write_label(FILE *out, const char *before, const char *key, const char *text)
{
    fprintf(out, "%s%s=\"", before, key);
    write_text(out, bytes_of(text));
    putc('"', out);
}

/* Leaves the braces open for more labels. */
static void open_sample(series_t series)
{
    fputs(series.metric, series.out);
    write_label(series.out, "{", "server", series.server);
    if (series.client)
        write_label(series.out, ",", "name", series.client);
}

void page_integer(series_t series, int64_t value)
{
    if (value < 0)
        return;
    open_sample(series);
    fprintf(series.out, "} %" PRId64 "\n", value);
}

void page_decimal(series_t series, double value, int decimals)
{
    if (value < 0)
        return;
    open_sample(series);
    fprintf(series.out, "} %.*f\n", decimals, value);
}

void page_flag(series_t series, const char *key, const char *text, bool value)
{
    open_sample(series);
    write_label(series.out, ",", key, text);
    fprintf(series.out, "} %d\n", value);
}

void page_list(series_t series, const char *key, const json_t *array)
{
    open_sample(series);
    fprintf(series.out, ",%s=\"%s", key, json_first(array) ? "," : "");
    JSON_FOREACH(item, array) {
        for (bytes_t rest = item->value; rest.size;) {
            write_text(series.out, bytes_take_until(&rest, ','));
            if (bytes_skip(&rest, ",")) /* or one item could pass for two */
                fputs("\\\\x2c", series.out);
        }
        putc(',', series.out);
    }
    fputs("\"} 1\n", series.out);
}
