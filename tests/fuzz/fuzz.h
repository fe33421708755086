/* Each target is one file that defines `fuzz`, with its seeds in seeds/ under the same name. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"

#define CHECK(condition)                                               \
    do {                                                               \
        if (!(condition)) {                                            \
            printf("%s:%d: not %s\n", __FILE__, __LINE__, #condition); \
            fflush(stdout);                                            \
            abort();                                                   \
        }                                                              \
    } while (0)

static void fuzz(bytes_t input);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool begun;
    if (!begun)
        text_init();
    begun = true;
    fuzz((bytes_t){(const char *)data, size});
    return 0;
}
