/* Whatever rows a worker sends, find, history, diff and du print only harmless text. */
#include "tests/fuzz/fuzz.h"

#include "client/cli/catalog/changes.h"
#include "client/cli/catalog/missing.h"
#include "client/cli/catalog/row.h"
#include "client/cli/catalog/usage.h"
#include "client/cli/catalog/versions.h"

static void print_rows(FILE *out, bytes_t input)
{
    versions_t versions = {out, .shows_owner = true};
    changes_t changes = {out};
    usage_t table = {out, .has_bars = true, .is_comparison = input.size % 2};
    usage_t json = {out, .is_json = true};
    missing_t missing = {0};
    for (; input.size; bytes_skip(&input, "\n")) {
        json_t *row = catalog_row_parse(bytes_take_until(&input, '\n'), "paris");
        if (catalog_row_kind(row) == CATALOG_RESULT) {
            versions_print(&versions, row);
            changes_print(&changes, row);
            usage_add(&table, row);
            usage_add(&json, row);
        } else if (catalog_row_kind(row) == CATALOG_MISSING) {
            missing_add(&missing, "paris", row);
        }
        json_destroy(&row);
    }
    versions_end(&versions);
    changes_print_totals(&changes);
    usage_end(&table, !missing.count);
    usage_end(&json, !missing.count);
    missing_write(&missing, out);
    missing_clear(&missing);
}

static void fuzz(bytes_t input)
{
    char *text;
    size_t size;
    FILE *out = must(open_memstream(&text, &size));
    print_rows(out, input);
    fclose(out);
    CHECK(text_utf8_span((bytes_t){text, size}) == size);
    for (size_t i = 0; i < size; i++)
        CHECK((unsigned char)text[i] >= ' ' || text[i] == '\n');
    free(text);
}
