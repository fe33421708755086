/* The configuration file, which all the programs share. settings.c declares each setting. */
#pragma once

#include "base/ini.h"
#include "base/value.h"
#include "conf/health_sections.h"

#define PUBLISHED_PASSWORD "password123456" /* bui-monitor's default */

enum { POOL_MAX = 128 };

typedef char setting_text_t[INI_VALUE_MAX + 1];

typedef enum { CATALOG_DEMAND, CATALOG_ALL, CATALOG_OFF } catalog_mode_t;

typedef struct {
    struct {
        int64_t pool;
        nanos_t drain_timeout;
        int64_t port;
        setting_text_t bind;
        setting_text_t password;
        bool ssl;
        setting_text_t sslcert;
        setting_text_t sslkey;
    } global;
    struct {
        setting_text_t burpbin;
        setting_text_t bconfcli;
        nanos_t timeout;
        nanos_t browse_timeout;
        nanos_t warmup_timeout;
        nanos_t child_lifetime;
    } burp;
    struct {
        setting_text_t listen;
        setting_text_t state_dir;
        int64_t max_connections;
        int64_t max_in_flight;
        int64_t max_request;
        int64_t max_pending;
        int64_t max_unsent;
    } broker;
    struct {
        setting_text_t server;
        setting_text_t credentials;
        setting_text_t data_dir; /* may be empty: use settings_data_dir */
        nanos_t keep_events;
        int64_t max_queue;
        int64_t max_reply;
        int64_t max_held;
        int64_t max_unread;
        int64_t memory;
        int64_t max_index_files;
        catalog_mode_t catalog;
        int64_t max_catalog;
        bool restore;
        int64_t max_restores;
        int64_t max_restore_size;
    } worker;
    struct {
        setting_text_t server;
        setting_text_t credentials;
        nanos_t max_age;
        nanos_t caller_timeout;
        int64_t max_callers;
        int64_t max_buffered;
    } gateway;
    health_sections_t health; /* owns memory, so copy settings with settings_copy */
    bool wants_gateway;       /* the file sets port, bind, password or one of the ssl settings */
} settings_t;

/* A reply is held whole, so it must be within both limits. */
static inline size_t settings_largest_reply(const settings_t *settings)
{
    return (size_t)MIN(settings->worker.max_reply, settings->worker.max_held);
}

/* Saved indexes may take a tenth of max_catalog, and the catalog the rest. */
static inline int64_t settings_max_saved_indexes(const settings_t *settings)
{
    return settings->worker.catalog == CATALOG_OFF ? 0 : settings->worker.max_catalog / 10;
}

static inline int64_t settings_max_catalog(const settings_t *settings)
{
    return 9 * settings_max_saved_indexes(settings);
}

/* The directory of the worker's files, for the caller to free. */
MUST_CHECK char *settings_data_dir(const settings_t *settings);

/* Fails if burpbin or bconfcli does not exist. */
MUST_CHECK bool settings_check_burp_files(const settings_t *settings, problem_t *problem);

/* The path of the file to use when none is named, for the caller to free, or NULL. */
MUST_CHECK char *settings_find(void);

/* Reads the file over the defaults, and logs a warning for each name that it doesn't know. */
MUST_CHECK settings_t *settings_load(const char *path, problem_t *problem);
MUST_CHECK settings_t *settings_from(const ini_t *ini, problem_t *problem);
MUST_CHECK settings_t *settings_defaults(void);
MUST_CHECK settings_t *settings_copy(const settings_t *settings);
void settings_destroy(settings_t **settings);

/* Undoes, with a warning for each, the changes from `running` that need a restart. */
void settings_keep_fixed(settings_t *settings, const settings_t *running);

/* A file that settings_load reads as the same settings. */
MUST_CHECK char *settings_format(const settings_t *settings);
