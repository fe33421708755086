#include "client/cli/report/markup.h"

#include <stdlib.h>

#include "base/runtime/text.h"

void markup_text(const char *text)
{
    char *printable = text_printable(bytes_of(text));
    for (const char *at = printable; *at; at++) {
        if (strchr("&<>\"'", *at))
            printf("&#%d;", *at);
        else
            putchar(*at);
    }
    free(printable);
}

void markup_element(const char *opening, const char *text)
{
    printf("<%s>", opening);
    markup_text(text);
    printf("</%.*s>", (int)strcspn(opening, " "), opening);
}
