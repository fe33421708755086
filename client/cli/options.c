#include "client/cli/options.h"

#include <getopt.h>

#include "base/runtime/alloc.h"
#include "client/cli/near.h"

enum { WORD = 1, FIRST_CODE = 256 }; /* what getopt_long returns for a word, and for option 0 */

typedef struct {
    const char *name;
    char letter;
    const char *value; /* its name in the help; NULL for a flag */
    const char *help;
    bool (*check_item)(bytes_t, problem_t *); /* only for one that may be repeated */
    const char *separator;                    /* between its values, if not a comma */
} spec_t;

static bool check_pattern(bytes_t pattern, problem_t *problem)
{
    return !bytes_hold(pattern, ',') ||
           FAIL(problem, "takes one pattern: repeat it for more, and match a comma with ?");
}

static bool check_label(bytes_t label, problem_t *problem)
{
    return !bytes_hold(label, '\n') || FAIL(problem, "cannot hold a newline");
}

static const spec_t specs[OPTION_COUNT] = {
    [OPTION_LOG] = {"log", 0, "LOG", "backup (default), restore, verify, or with _stats"},
    [OPTION_RECURSIVE] = {"recursive", 'R', NULL, "list everything below PATH"},
    [OPTION_ROLE] = {"role", 0, "ROLE", "client, worker or admin"},
    [OPTION_OUT] = {"out", 0, "FILE", "where to write the credentials; it must not exist"},
    [OPTION_ENDPOINT] = {"endpoint", 0, "E", "a broker's tcp://HOST:PORT; repeat it for each",
                         value_endpoint},
    [OPTION_OWNER] = {"owner", 0, "USER", "who will own FILE; needs root"},
    [OPTION_USER] = {"user", 0, "NAME", "the service's user (default: state_dir's owner)"},
    [OPTION_LISTEN] = {"listen", 0, "ADDR", "HOST:PORT to serve on (default: 127.0.0.1:9645)"},
    [OPTION_PROBLEMS] = {"problems", 0, NULL, "list only what needs attention, the worst first"},
    [OPTION_CLIENT] = {"client", 0, "GLOB", "only the clients that match; may be repeated",
                       check_pattern},
    [OPTION_ALLOW] = {"allow", 0, "restore", "let the key restore files"},
    [OPTION_TO] = {"to", 0, "DIR", "where to put the files (default: .)"},
    [OPTION_TAR] = {"tar", 0, "FILE", "write a tar archive instead; - is standard output"},
    [OPTION_FORCE] = {"force", 0, NULL, "replace files that exist"},
    [OPTION_ASK_PASSWORD] = {"ask-password", 0, NULL,
                             "prompt for the backup's encryption_password"},
    [OPTION_PASSWORD_FILE] = {"password-file", 0, "FILE", "read it from this file's first line"},
    [OPTION_IGNORE_CASE] = {"ignore-case", 'i', NULL, "treat upper and lower case as the same"},
    [OPTION_AGAINST] = {"against", 0, "M", "show the growth since backup M"},
    [OPTION_DEPTH] = {"depth", 0, "D", "how many levels of folders to show (default: 1)"},
    [OPTION_NO_WAIT] = {"no-wait", 0, NULL, "use only the backups that are already catalogued"},
    [OPTION_SINCE] = {"since", 0, "WHEN", "a date such as 2026-01-31, or an age such as 30d"},
    [OPTION_TYPE] = {"type", 0, "TYPE", "only events of this type; may be repeated", value_name},
    [OPTION_FOLLOW] = {"follow", 'f', NULL, "keep running, and print each new line as it comes"},
    [OPTION_CURSOR] = {"cursor", 0, "FILE", "start where this file says, and keep it up to date"},
    [OPTION_EXEC] = {"exec", 0, "COMMAND", "run a shell command for each event"},
    [OPTION_CSV] = {"csv", 0, NULL, "print CSV"},
    [OPTION_HTML] = {"html", 0, NULL, "print one HTML page"},
    [OPTION_WARN] = {"warn", 0, "AGE", "warn at this age (default: the worker's, 36h)"},
    [OPTION_CRIT] = {"crit", 0, "AGE", "critical at this age (default: the worker's, 72h)"},
    [OPTION_ONLY] = {"only", 0, "GLOB", "keep only CLIENT or SERVER/CLIENT; may be repeated",
                     check_pattern},
    [OPTION_LABEL] = {"label", 0, "LABEL", "keep only clients with this label; may be repeated",
                      check_label, "\n"},
    [OPTION_EXCLUDE] = {"exclude", 0, "GLOB", "leave out CLIENT or SERVER/CLIENT; may be repeated",
                        check_pattern},
    [OPTION_SERVER] = {"server", 0, "NAME", "the burp server to ask", value_name},
    [OPTION_CREDS] = {"creds", 0, "FILE", "credentials (default: $BURPMQ_CREDS or admin.creds)"},
    [OPTION_CONFIG] = {"config", 'c', "CONF", "the broker's configuration, which names state_dir"},
    [OPTION_MAX_AGE] = {"max-age", 0, "S", "how old a cached answer may be (default: 2)"},
    [OPTION_TIMEOUT] = {"timeout", 0, "S", "how long to wait (default: 30, or 300 for files)"},
    [OPTION_JSON] = {"json", 0, NULL, "print JSON"},
    [OPTION_HELP] = {"help", 'h', NULL, "print this help"},
    [OPTION_VERSION] = {"version", 'V', NULL, "print the version"},
};

/* In 0.1.0 these were not ambiguous. */
static const struct {
    const char *name;
    option_t option;
} abbreviations[] = {
    {"ex", OPTION_EXCLUDE}, {"h", OPTION_HELP},   {"p", OPTION_PROBLEMS},
    {"r", OPTION_ROLE},     {"s", OPTION_SERVER}, {"t", OPTION_TIMEOUT},
};

static const spec_t *spec_of(int code)
{
    for (int i = 0; code && i < OPTION_COUNT; i++)
        if (code == FIRST_CODE + i || code == specs[i].letter)
            return &specs[i];
    return NULL;
}

static const char *separator_of(const spec_t *spec)
{
    return spec->separator ? spec->separator : ",";
}

static bool store(options_t *options, const spec_t *spec, const char *text, problem_t *problem)
{
    if (spec->value && !*text)
        return FAIL(problem, "--%s cannot be empty", spec->name);
    if (spec->check_item && !spec->check_item(bytes_of(text), problem))
        return FAIL(problem, "--%s %s", spec->name, problem->text);
    char **value = &options->value[spec - specs];
    char *earlier = *value;
    *value = earlier && spec->check_item ? must_format("%s%s%s", earlier, separator_of(spec), text)
                                         : must_copy(bytes_of(text));
    free(earlier);
    return true;
}

/* In place of getopt's own messages, which would print the user's bytes as they are. */
static bool refuse(const char *word, problem_t *problem)
{
    const spec_t *spec = spec_of(optopt);
    if (spec)
        return FAIL(problem, "--%s %s", spec->name,
                    spec->value ? "needs a value" : "takes no value");
    if (optopt)
        return FAIL(problem, "-%c is not an option", optopt);
    char *name = must_copy((bytes_t){word + strlen("--"), strcspn(word, "=") - strlen("--")});
    near_t near = {name};
    for (size_t i = 0; i < OPTION_COUNT; i++)
        near_offer(&near, "--", specs[i].name);
    problem_set(problem, "%s is not an option", word);
    near_suggest(&near, problem);
    free(name);
    return false;
}

bool options_parse(options_t *options, int argc, char **argv, problem_t *problem)
{
    struct option long_options[OPTION_COUNT + COUNT_OF(abbreviations) + 1] = {0};
    char letters[2 * OPTION_COUNT + 3] = "-:"; /* return words in order, and print nothing */
    for (int i = 0; i < OPTION_COUNT; i++) {
        bool valued = specs[i].value != NULL;
        long_options[i] = (struct option){specs[i].name, valued, NULL, FIRST_CODE + i};
        if (specs[i].letter)
            sprintf(strchr(letters, '\0'), "%c%s", specs[i].letter, valued ? ":" : "");
    }
    for (size_t i = 0; i < COUNT_OF(abbreviations); i++) {
        long_options[OPTION_COUNT + i] = long_options[abbreviations[i].option];
        long_options[OPTION_COUNT + i].name = abbreviations[i].name;
    }

    *options = (options_t){.words = argv};
    bool valid = true;
    for (int code; (code = getopt_long(argc, argv, letters, long_options, NULL)) != -1;) {
        const spec_t *spec = spec_of(code);
        if (code == WORD)
            argv[options->word_count++] = optarg;
        else if (valid)
            valid = spec ? store(options, spec, spec->value ? optarg : "", problem)
                         : refuse(argv[optind - 1], problem);
    }
    while (optind < argc)
        argv[options->word_count++] = argv[optind++];
    argv[options->word_count] = NULL;
    return valid;
}

void options_clear(options_t *options)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        free(options->value[i]);
    *options = (options_t){0};
}

const char *options_stray(const options_t *options, option_set_t allowed)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (options->value[i] && !(allowed >> i & 1))
            return specs[i].name;
    return NULL;
}

const char *options_name(option_t option)
{
    return specs[option].name;
}

bytes_t options_take_value(option_t option, bytes_t *values)
{
    const char *separator = separator_of(&specs[option]);
    bytes_t value = bytes_take_until(values, *separator);
    bytes_skip(values, separator);
    return value;
}

bool options_read_duration(const options_t *options, option_t option, nanos_t *value,
                           problem_t *problem)
{
    const char *text = options->value[option];
    return !text || value_duration(text, value, problem) ||
           FAIL(problem, "--%s %s", specs[option].name, problem->text);
}

void options_print_help(option_set_t set)
{
    puts("\nOptions:");
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const spec_t *spec = &specs[i];
        if (!(set >> i & 1))
            continue;
        int width = spec->letter ? printf("  -%c, ", spec->letter) : printf("      ");
        width += printf("--%s %s", spec->name, spec->value ? spec->value : "");
        printf("%*s%s\n", MAX(28 - width, 1), "", spec->help);
    }
}
