/* The input has a NUL after each of these: two chosen paths, a line of burp's, and then the paths
 * and links of a backup. Whatever is archived has been chosen and has a safe name, and the regex
 * for the chosen paths matches it. */
#include "tests/fuzz/fuzz.h"

#include <locale.h>
#include <regex.h>
#include <sys/stat.h>

#include "conf/restore_command.h"
#include "worker/catalog/path.h"
#include "worker/restore/inspection.h"

static bytes_t take_field(bytes_t *input)
{
    bytes_t field = bytes_take_until(input, '\0');
    *input = bytes_after(*input, MIN(input->size, 1));
    return field;
}

static void check_item(const selection_t *selection, const item_t *item, const regex_t *regex)
{
    CHECK(path_is_within(bytes_of(item->path), bytes_of(selection->paths[0])) ||
          path_is_within(bytes_of(item->path),
                         bytes_of(selection->paths[selection->path_count - 1])));
    CHECK(regexec(regex, item->path, 0, NULL, 0) == 0);
    CHECK(*item->name && *item->name != '/' && !strstr(item->path, "/../"));
    CHECK(!item->original || !item->original->original);
}

static void fuzz(bytes_t input)
{
    (void)setlocale(LC_ALL, "C"); /* as on burp's server */
    selection_t *selection = selection_new();
    selection_choose(selection, take_field(&input));
    selection_choose(selection, take_field(&input));
    bytes_t line = take_field(&input);
    while (input.size) {
        record_t record = {.name = take_field(&input)};
        record.link = take_field(&input);
        record.numbers[RECORD_MODE] = record.name.size % 3 ? S_IFREG : S_IFDIR;
        selection_offer(selection, &record);
    }
    const char *absent = selection_complete(selection);
    CHECK(!absent || *absent);
    inspection_take_line(&(inspection_t){selection, &(staging_t){"/staging"}}, line);

    char *text = restore_regex_for_all(selection->paths, selection->path_count);
    text = text ? text : restore_regex_below(selection->top);
    regex_t regex;
    CHECK(strlen(text) < 492 && regcomp(&regex, text, REG_EXTENDED | REG_NOSUB) == 0);
    SELECTION_FOREACH(item, selection)
        if (item_is_archived(item))
            check_item(selection, item, &regex);
    regfree(&regex);
    free(text);
    selection_destroy(&selection);
}
