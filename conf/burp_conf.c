#include "conf/burp_conf.h"

#include "base/alloc.h"

char *burp_setting(bytes_t conf, const char *name)
{
    bytes_t value = {0};
    for (; conf.size; bytes_skip(&conf, "\n")) {
        bytes_t line = bytes_take_until(&conf, '\n');
        line = bytes_take_until(&line, '\r');
        if (bytes_are(bytes_trim(bytes_take_until(&line, '=')), name) && bytes_skip(&line, "="))
            value = bytes_trim(line);
    }
    if (value.size > 1 && strchr("\"'", value.data[0]) && value.data[value.size - 1] == *value.data)
        value = (bytes_t){value.data + 1, value.size - 2};
    return must_copy(value);
}
