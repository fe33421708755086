#include "base/runtime/shell.h"

#include <stdlib.h>

#include "base/runtime/text.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._"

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

void shell_write_word(FILE *out, const char *word)
{
    if (*word && !word[strspn(word, PLAIN "-")])
        fputs(word, out);
    else if (is_printable(word))
        write_in_quotes(out, word);
    else
        write_as_printf(out, word);
}
