/* Commands for a user to paste into a POSIX shell. */
#pragma once

#include <stdio.h>

/* Quotes the word as needed. What it writes is printable, whatever bytes the word holds. */
void shell_write_word(FILE *out, const char *word);
