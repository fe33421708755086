/* The gateway's certificate. */
#pragma once

#include <openssl/ssl.h>

#include "conf/settings.h"

/* Sets *context from the files, or to NULL where ssl is off. */
MUST_CHECK bool tls_load(const settings_t *settings, SSL_CTX **context, problem_t *problem);
