/* A key's limit to some burp clients: globs with commas between, or nothing for all clients. */
#pragma once

#include "base/bytes.h"

bool client_limit_allows(bytes_t limit, bytes_t burp_client);
