#include "worker/catalog/backup_set.h"

#include "base/runtime/alloc.h"

void backup_set_clear(backup_set_t *set)
{
    free(set->keys);
    *set = (backup_set_t){0};
}

backup_set_t backup_set_copy(const backup_set_t *set)
{
    backup_set_t copy = {0};
    for (uint32_t i = 0; i < set->count; i++)
        backup_set_add(&copy, set->keys[i]);
    return copy;
}

uint32_t backup_set_place(const backup_set_t *set, backup_key_t key)
{
    uint32_t low = 0, high = set->count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        backup_key_t other = set->keys[middle];
        if (other.timestamp == key.timestamp ? other.number < key.number
                                             : other.timestamp < key.timestamp)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool backup_set_has(const backup_set_t *set, backup_key_t key)
{
    uint32_t place = backup_set_place(set, key);
    return place < set->count && backup_key_equal(set->keys[place], key);
}

void backup_set_add(backup_set_t *set, backup_key_t key)
{
    if (backup_set_has(set, key))
        return;
    uint32_t place = backup_set_place(set, key);
    set->keys = must_grow(set->keys, set->count, sizeof key);
    memmove(set->keys + place + 1, set->keys + place, (set->count++ - place) * sizeof key);
    set->keys[place] = key;
}

void backup_set_remove(backup_set_t *set, backup_key_t key)
{
    if (!backup_set_has(set, key))
        return;
    uint32_t place = backup_set_place(set, key);
    memmove(set->keys + place, set->keys + place + 1, (--set->count - place) * sizeof key);
}
