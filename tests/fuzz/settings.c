/* Settings that are read are written so that they read the same, as the broker's wards need. */
#include "tests/fuzz/fuzz.h"

#include "conf/settings.h"

static char *reformat(bytes_t text)
{
    problem_t problem;
    ini_t *ini = ini_parse(text, "file", &problem);
    settings_t *settings = ini ? settings_from(ini, &problem) : NULL;
    char *written = settings ? settings_format(settings) : NULL;
    settings_destroy(&settings);
    ini_destroy(&ini);
    return written;
}

static void fuzz(bytes_t input)
{
    char *first = reformat(input), *second = first ? reformat(bytes_of(first)) : NULL;
    CHECK(bytes_equal(bytes_of(first), bytes_of(second)));
    free(first);
    free(second);
}
