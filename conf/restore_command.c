#include "conf/restore_command.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/shell.h"

#define REGEX_SPECIALS "][(){}.*?|^$\\+"

enum { ESCAPED_PATH_MAX = 480 };

/* Adds as much of the text as fits, and returns whether that was all. */
static bool add_escaped(char escaped[static ESCAPED_PATH_MAX + 2], bytes_t text)
{
    size_t size = strlen(escaped);
    for (; text.size && size + 2 <= ESCAPED_PATH_MAX; text = bytes_after(text, 1)) {
        if (strchr(REGEX_SPECIALS, text.data[0]))
            escaped[size++] = '\\';
        escaped[size++] = text.data[0];
    }
    escaped[size] = '\0';
    return !text.size;
}

char *restore_regex_for_all(char *const *paths, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!*paths[i])
            return restore_regex_below((bytes_t){0});
    char escaped[ESCAPED_PATH_MAX + 2] = "";
    for (size_t i = 0; i < count; i++) {
        if (i)
            memcpy(strchr(escaped, '\0'), "|", 2);
        if (!add_escaped(escaped, bytes_of(paths[i])))
            return NULL;
    }
    return must_format("^(%s)(/|$)", escaped);
}

char *restore_regex_below(bytes_t start)
{
    char escaped[ESCAPED_PATH_MAX + 2] = "";
    add_escaped(escaped, start);
    return must_format("^%s", escaped);
}

char *restore_regex_for_one(const char *path, bool is_directory)
{
    const char *end = strchr(path, '\0');
    if (is_directory && end > path && end[-1] == '/')
        end--;
    char escaped[ESCAPED_PATH_MAX + 1], *start = escaped + ESCAPED_PATH_MAX;
    *start = '\0';
    while (end > path && start - escaped >= 2) {
        *--start = *--end;
        if (strchr(REGEX_SPECIALS, *end))
            *--start = '\\';
    }
    return must_format("%s%s%s", end == path ? "^" : "", start, is_directory ? "(/|$)" : "$");
}

void restore_command_write(FILE *out, const char *client, uint32_t backup, const char *regex)
{
    fputs("burp -a r -C ", out);
    shell_write_word(out, client);
    fprintf(out, " -b %" PRIu32 " -d restored -r ", backup);
    shell_write_word(out, regex);
}

const restore_refusal_t *restore_find_refusal(bytes_t output)
{
    static const restore_refusal_t refusals[] = {
        {"Client restore is not allowed", STATUS_DENIED,
         "burp's server does not allow it. Set client_can_restore = 1 there, for this client and "
         "for the worker's own"},
        {"Client verify is not allowed", STATUS_DENIED, "burp's server has client_can_verify = 0"},
        {"extra comms failed", STATUS_DENIED,
         "burp's server does not allow it. Name the worker's own client as a restore_client of "
         "this one"},
        {"Another process is restoring", STATUS_BUSY,
         "somebody else is restoring or verifying this backup"},
        {"SSL connect error", STATUS_BUSY,
         "burp's server turned the connection away, as it does when backups take all of its "
         "max_children"},
        {"could not connect", STATUS_UNAVAILABLE,
         "burp's server does not answer on its port for backups"},
        {"backup not found", STATUS_NOT_FOUND, "burp no longer has the backup"},
    };

    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (bytes_find(output, refusals[i].sign).data)
            return &refusals[i];
    return NULL;
}
