#include "client/gateway/tls.h"

#include <openssl/err.h>
#include <unistd.h>

#include "base/file.h"

static bool check_readable(const char *setting, const char *path, problem_t *problem)
{
    if (!*path)
        return FAIL(problem, "ssl is on, so set %s in [Global]", setting);
    if (access(path, R_OK) == 0)
        return true;
    file_explain(problem, "read", path);
    return FAIL(problem, "%s: %s", setting, problem->text);
}

static bool fail_for_file(const char *setting, const char *path, const char *wanted,
                          problem_t *problem)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return FAIL(problem, "%s: %s is not %s (%s)", setting, path, wanted,
                reason ? reason : "OpenSSL gives no reason");
}

static bool use_files(SSL_CTX *context, const char *certificate, const char *key,
                      problem_t *problem)
{
    if (!check_readable("sslcert", certificate, problem) || !check_readable("sslkey", key, problem))
        return false;
    SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* or OpenSSL asks on the terminal */
    if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1)
        return fail_for_file("sslcert", certificate, "a certificate in PEM that OpenSSL accepts",
                             problem);
    if (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(context) != 1)
        return fail_for_file("sslkey", key, "sslcert's key, in PEM and without a passphrase",
                             problem);
    return true;
}

bool tls_load(const settings_t *settings, SSL_CTX **context, problem_t *problem)
{
    *context = NULL;
    if (!settings->global.ssl)
        return true;
    SSL_CTX *made = SSL_CTX_new(TLS_server_method());
    if (!made)
        return FAIL(problem, "OpenSSL cannot start");
    SSL_CTX_set_min_proto_version(made, TLS1_2_VERSION);
    SSL_CTX_set_options(made, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(made, SSL_MODE_ENABLE_PARTIAL_WRITE);
    /* Burp-UI never resumes a session. */
    SSL_CTX_set_num_tickets(made, 0);
    SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
    if (use_files(made, settings->global.sslcert, settings->global.sslkey, problem))
        *context = made;
    else
        SSL_CTX_free(made);
    return *context != NULL;
}
