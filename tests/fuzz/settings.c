/* Settings that are read are written so that they read the same, as the broker's worker needs.
 * A line of burp's own configuration is a setting or an inclusion, never both. */
#include "tests/fuzz/fuzz.h"

#include "conf/burp_conf.h"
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

    for (; input.size; bytes_skip(&input, "\n")) {
        burp_line_t line = burp_conf_parse_line(bytes_take_until(&input, '\n'));
        CHECK(!line.included.size || !(line.name.size || line.value.size));
        CHECK(!bytes_hold(line.name, '=') && !bytes_hold(line.value, '\r'));
        char *value = burp_conf_unquote(line.value);
        CHECK(strlen(value) <= line.value.size);
        free(value);
    }
}
