#include "worker/catalog/trigrams.h"

#include <endian.h>

#include "base/macros.h"

static uint32_t shift_in(uint32_t trigram, char next)
{
    uint32_t byte = (unsigned char)next;
    return (trigram << 8 | (byte >= 'A' && byte <= 'Z' ? byte | 0x20 : byte)) & 0xffffff;
}

static void set(trigrams_t *trigrams, uint32_t trigram)
{
    uint32_t bit = (uint32_t)((uint64_t)trigram * 0x9e3779b1) >> 19;
    trigrams->bits[bit / 64] |= htole64((uint64_t)1 << bit % 64);
}

void trigrams_add(trigrams_t *trigrams, bytes_t text)
{
    uint32_t trigram = 0;
    for (size_t i = 0; i < text.size; i++) {
        trigram = shift_in(trigram, text.data[i]);
        if (i >= 2)
            set(trigrams, trigram);
    }
}

void trigrams_add_path(trigrams_t *trigrams, bytes_t path, size_t shared)
{
    uint32_t trigram = '/';
    for (size_t i = shared - MIN(shared, 2); i < path.size; i++) {
        trigram = shift_in(trigram, path.data[i]);
        if (i >= shared)
            set(trigrams, trigram);
    }
    set(trigrams, shift_in(trigram, '\0'));
}

bool trigrams_cover(bytes_t stored, const trigrams_t *needed)
{
    for (size_t i = 0; stored.size == sizeof *needed && i < COUNT_OF(needed->bits); i++) {
        uint64_t bits;
        memcpy(&bits, stored.data + i * sizeof bits, sizeof bits);
        if (needed->bits[i] & ~bits)
            return false;
    }
    return true;
}
