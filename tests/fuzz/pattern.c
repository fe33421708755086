/* The input is a pattern, a NUL, and two paths with a NUL between. No block that holds a match is
 * passed over, and on ASCII a glob for a name means what it does to fnmatch. */
#include "tests/fuzz/fuzz.h"

#include <fnmatch.h>

#include "worker/catalog/path.h"
#include "worker/catalog/pattern.h"

static bytes_t take_field(bytes_t *input)
{
    bytes_t field = bytes_take_until(input, '\0');
    *input = bytes_after(*input, MIN(input->size, 1));
    return field;
}

/* POSIX leaves open what odd brackets and a final backslash mean. */
static void compare_with_fnmatch(const pattern_t *pattern, bytes_t text, bytes_t path, int flags)
{
    char *glob = must_copy(text), *name = must_copy(path_name(path));
    bool is_ascii = true;
    for (const char *at = glob; *at; at++)
        is_ascii &= !(*at & 0x80);
    for (const char *at = name; *at; at++)
        is_ascii &= !(*at & 0x80);
    if (is_ascii && strpbrk(glob, "*?") && !strpbrk(glob, "[/:") && glob[text.size - 1] != '\\')
        CHECK(pattern_matches(pattern, path) == (fnmatch(glob, name, flags) == 0));
    free(glob);
    free(name);
}

static void fuzz(bytes_t input)
{
    bytes_t text = take_field(&input), earlier = take_field(&input);
    bytes_t path = path_trim(take_field(&input));
    trigrams_t block = {0};
    trigrams_add_path(&block, earlier, 0);
    trigrams_add_path(&block, path, path_shared_size(earlier, path));
    for (int ignores_case = 0; ignores_case < 2; ignores_case++) {
        problem_t problem = {""};
        pattern_t *pattern = pattern_new(text, ignores_case, &problem);
        CHECK(pattern || *problem.text);
        if (pattern && pattern_matches(pattern, path))
            CHECK(trigrams_cover((bytes_t){(const char *)&block, sizeof block},
                                 pattern_trigrams(pattern)));
        if (pattern)
            compare_with_fnmatch(pattern, text, path, ignores_case ? FNM_CASEFOLD : 0);
        pattern_destroy(&pattern);
    }
}
