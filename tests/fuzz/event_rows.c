/* A row that is accepted prints as one harmless line, as text and as JSON. */
#include "tests/fuzz/fuzz.h"

#include "client/cli/events/row.h"

static void check_line(void (*write_row)(FILE *, const json_t *), const json_t *row)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    write_row(out, row);
    fclose(out);
    CHECK(size > 0 && text[size - 1] == '\n' && text_utf8_span((bytes_t){text, size}) == size);
    for (size_t i = 0; i + 1 < size; i++)
        CHECK((unsigned char)text[i] >= ' ');
    free(text);
}

static void fuzz(bytes_t input)
{
    json_t *row = row_parse(input, "paris");
    if (row && row_is_event(row)) {
        check_line(row_write_text, row);
        check_line(row_write_json, row);
    }
    json_destroy(&row);
}
