#include "client/cli/setup.h"

#include "base/runtime/alloc.h"
#include "client/cli/output.h"
#include "conf/state_dir.h"

char *setup_config_path(const options_t *options)
{
    const char *given = options->value[OPTION_CONFIG];
    return given ? must_copy(bytes_of(given)) : settings_find();
}

settings_t *setup_settings(const options_t *options, problem_t *problem)
{
    char *path = setup_config_path(options);
    settings_t *settings = path ? settings_load(path, problem) : settings_defaults();
    free(path);
    return settings;
}

static burpmq_t *open_as_admin(const options_t *options, problem_t *problem)
{
    settings_t *settings = setup_settings(options, problem);
    if (!settings) {
        output_note("%s", problem->text);
        output_note("that file is read to find " STATE_DIR_ADMIN ". Mend that, or name "
                    "credentials with --creds or BURPMQ_CREDS");
        return NULL;
    }
    char *path = must_format("%s/" STATE_DIR_ADMIN, settings->broker.state_dir);
    burpmq_t *mq = burpmq_open(path, problem->text);
    free(path);
    settings_destroy(&settings);
    if (mq)
        return mq;

    char *config = setup_config_path(options);
    output_note("no credentials: %s", problem->text);
    if (config)
        output_note("looked for " STATE_DIR_ADMIN " in the state_dir of %s", config);
    else
        output_note("looked in the default state_dir, having found " SETUP_NO_CONFIG);
    free(config);
    output_note("name a file from `burpmq key add` with --creds or BURPMQ_CREDS. Or, where the "
                "broker has run, be its user or root and name its configuration with -c");
    return NULL;
}

static burpmq_t *open_handle(const options_t *options, problem_t *problem)
{
    const char *given = options->value[OPTION_CREDS];
    const char *path = given ? given : getenv("BURPMQ_CREDS");
    if (!path || !*path)
        return open_as_admin(options, problem);
    burpmq_t *mq = burpmq_open(path, problem->text);
    if (!mq)
        output_note("%s: %s. It must name a file from `burpmq key add`",
                    given ? "--creds" : "BURPMQ_CREDS", problem->text);
    return mq;
}

bool setup_timeout(const options_t *options, nanos_t *timeout, problem_t *problem)
{
    return options_read_duration(options, OPTION_TIMEOUT, timeout, problem) &&
           (*timeout != 0 || FAIL(problem, "--timeout must be more than 0"));
}

bool setup_client(const options_t *options, char server[NAME_SIZE], const char **client,
                  problem_t *problem)
{
    const char *word = options->words[0], *given = options->value[OPTION_SERVER];
    const char *slash = word ? strchr(word, '/') : NULL;
    *client = slash ? slash + 1 : word;
    if (word && !**client)
        return FAIL(problem, "a client's name cannot be empty");
    bytes_t name = slash ? (bytes_t){word, (size_t)(slash - word)} : bytes_of(given);
    if (slash && !value_name(name, problem))
        return FAIL(problem, "the server in SERVER/CLIENT %s", problem->text);
    if (given && !bytes_are(name, given))
        return FAIL(problem, "%s is not on --server %s", word, given);
    snprintf(server, NAME_SIZE, "%.*s", BYTES_ARGS(name));
    return true;
}

burpmq_t *setup_handle(const options_t *options, problem_t *problem)
{
    const char *server = options->value[OPTION_SERVER];
    nanos_t max_age = -1, timeout = -1;
    bool valid = options_read_duration(options, OPTION_MAX_AGE, &max_age, problem) &&
                 setup_timeout(options, &timeout, problem) &&
                 (!server || !strchr(server, ',') || FAIL(problem, "give --server only once"));
    if (!valid) {
        output_note("%s", problem->text);
        return NULL;
    }
    burpmq_t *mq = open_handle(options, problem);
    if (mq && server)
        burpmq_set_server(mq, server);
    if (mq && max_age >= 0)
        burpmq_set_max_age(mq, to_seconds(max_age));
    if (mq && timeout > 0)
        burpmq_set_timeout(mq, to_seconds(timeout));
    return mq;
}
