#include "base/runtime/text.h"

#include <locale.h>
#include <stdint.h>
#include <wchar.h>
#include <wctype.h>

#include "base/runtime/alloc.h"

void text_init(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
}

size_t text_decode(bytes_t bytes, wchar_t *character)
{
    if ((unsigned char)bytes.data[0] < 0x80) {
        *character = (unsigned char)bytes.data[0];
        return 1;
    }
    mbstate_t state = {0};
    size_t size = mbrtowc(character, bytes.data, bytes.size, &state);
    return size <= 4 && *character <= 0x10ffff ? size : 0;
}

/* The marks that reorder text count as controls: they let one name pass for another. */
static bool is_printable(wchar_t c)
{
    return iswprint((wint_t)c) && !(c >= 0x202a && c <= 0x202e) && !(c >= 0x2066 && c <= 0x2069);
}

char *text_printable(bytes_t bytes)
{
    char *printable = must(malloc(bytes.size * 4 + 1));
    char *end = printable;
    for (size_t size; bytes.size; bytes = bytes_after(bytes, size)) {
        wchar_t character;
        size = text_decode(bytes, &character);
        if (size && is_printable(character)) {
            end = mempcpy(end, bytes.data, size);
        } else {
            size = 1;
            end += sprintf(end, "\\x%02x", (unsigned char)bytes.data[0]);
        }
    }
    *end = '\0';
    return printable;
}

size_t text_width(const char *printable)
{
    size_t width = 0;
    wchar_t character;
    bytes_t rest = bytes_of(printable);
    for (size_t size; rest.size && (size = text_decode(rest, &character));
         rest = bytes_after(rest, size))
        width += (size_t)MAX(wcwidth(character), 0);
    return width;
}

void text_write_json(FILE *out, bytes_t bytes)
{
    putc('"', out);
    for (size_t size; bytes.size; bytes = bytes_after(bytes, MAX(size, 1))) {
        wchar_t character;
        size = text_decode(bytes, &character);
        if (!size)
            fprintf(out, "\\udc%02x", (unsigned char)bytes.data[0]);
        else if (character == '"' || character == '\\')
            fprintf(out, "\\%c", (char)character);
        else if (character <= 0xffff && !is_printable(character))
            fprintf(out, "\\u%04x", (unsigned)character);
        else
            fwrite(bytes.data, 1, size, out);
    }
    putc('"', out);
}

size_t text_utf8_span(bytes_t bytes)
{
    size_t span = 0;
    wchar_t character;
    for (size_t size = 1; size && span < bytes.size; span += size) {
        bytes_t rest = bytes_after(bytes, span);
        uint64_t word = UINT64_MAX; /* ASCII passes a word at a time: a listing has megabytes */
        if (rest.size >= sizeof word)
            memcpy(&word, rest.data, sizeof word);
        size = word & 0x8080808080808080U ? text_decode(rest, &character) : sizeof word;
    }
    return span;
}
