#include "proto/client_limit.h"

#include <fnmatch.h>
#include <stdlib.h>

static bool matches(bytes_t glob, bytes_t name)
{
    char *glob_text = strndup(glob.data, glob.size), *name_text = strndup(name.data, name.size);
    bool is_match = glob_text && name_text && fnmatch(glob_text, name_text, 0) == 0;
    free(glob_text);
    free(name_text);
    return is_match;
}

bool client_limit_allows(bytes_t limit, bytes_t burp_client)
{
    bool allows = !limit.size;
    while (limit.size && !allows && burp_client.size && !bytes_hold(burp_client, '\0'))
        allows = matches(bytes_take_item(&limit), burp_client);
    return allows;
}
