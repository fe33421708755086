#include "client/cli/catalog/restore_command.h"

#include <inttypes.h>

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._"
#define REGEX_SPECIALS "][(){}.*?|^$\\+"

/* burp cuts a regex at about 500 bytes without a word, and may then restore the whole backup. */
enum { ESCAPED_PATH_MAX = 480 };

/* Of a path that is too long, only the end is matched. At worst that restores its namesakes too. */
static char *regex_for(const char *path, bool is_directory)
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

static bool is_printable(const char *word)
{
    char *printable = text_printable(bytes_of(word));
    bool is_same = strcmp(printable, word) == 0;
    free(printable);
    return is_same;
}

static void write_in_quotes(FILE *out, const char *word)
{
    fputc('\'', out);
    for (; *word; word++)
        if (*word == '\'')
            fputs("'\\''", out);
        else
            fputc(*word, out);
    fputc('\'', out);
}

/* Not $'...', which Debian's sh does not know. */
static void write_as_printf(FILE *out, const char *word)
{
    fputs("\"$(printf '", out);
    for (; *word; word++)
        if (*word == '\\')
            fputs("\\\\", out);
        else if (strchr(PLAIN " ^$", *word))
            fputc(*word, out);
        else
            fprintf(out, "\\%03o", (unsigned char)*word);
    fputs("')\"", out);
}

static void write_word(FILE *out, const char *word)
{
    if (*word && !word[strspn(word, PLAIN "-")])
        fputs(word, out);
    else if (is_printable(word))
        write_in_quotes(out, word);
    else
        write_as_printf(out, word);
}

void restore_command_write(FILE *out, const char *client, uint32_t backup, const char *path,
                           bool is_directory)
{
    char *regex = regex_for(path, is_directory);
    fputs("burp -a r -C ", out);
    write_word(out, client);
    fprintf(out, " -b %" PRIu32 " -d restored -r ", backup);
    write_word(out, regex);
    fputc('\n', out);
    free(regex);
}
