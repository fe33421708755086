/* A list that is found in a reply lies within it, and each of its items can be read whole. */
#include "tests/fuzz/fuzz.h"

#include "client/cli/log_lines.h"

static void take_line(void *arg, bytes_t line)
{
    CHECK(!bytes_hold(line, '\n') && !bytes_hold(line, '\0'));
}

static void take_entry(void *input, const entry_t *entry)
{
    CHECK(strlen(entry->name) + strlen(entry->link) <= ((bytes_t *)input)->size);
}

static void fuzz(bytes_t input)
{
    bytes_t log = scan_find_list(input, bytes_of("backup"));
    if (log.size) {
        CHECK(log.data >= input.data && log.data + log.size <= input.data + input.size);
        CHECK(log.data[0] == '[' && log.data[log.size - 1] == ']');
        log_lines_scan(log, take_line, NULL);
    }
    bytes_t entries = scan_find_list(input, bytes_of("entries"));
    if (entries.size)
        scan_entries(entries, "name", take_entry, &input);
    scan_entries(input, "path", take_entry, &input);
}
