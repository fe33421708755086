#include "conf/burp_conf.h"

#include <glob.h>
#include <libgen.h>
#include <sodium.h>

#include "base/file.h"
#include "base/runtime/alloc.h"

enum { FILE_MAX = 1 << 20, DEPTH_MAX = 16 };

typedef struct {
    const char *name;
    char *value;
    problem_t *problem;
} search_t;

char *burp_conf_unquote(bytes_t value)
{
    char *text = must_copy(value), quote = *text, *end = text;
    if (quote != '"' && quote != '\'')
        return text;
    for (const char *at = text + 1; *at && *at != quote; at++) {
        at += *at == '\\' && at[1];
        *end++ = *at;
    }
    *end = '\0';
    return text;
}

burp_line_t burp_conf_parse_line(bytes_t line)
{
    if (bytes_skip(&line, ". "))
        return (burp_line_t){.included = line};
    line = bytes_take_until(&line, '\r');
    bytes_t name = bytes_trim(bytes_take_until(&line, '='));
    if (!bytes_skip(&line, "=") || bytes_start_with(name, "#"))
        return (burp_line_t){0};
    if (name.size && name.data[name.size - 1] == ':') /* `name := value` starts a list anew */
        name = bytes_trim((bytes_t){name.data, name.size - 1});
    return (burp_line_t){name, bytes_trim(line)};
}

/* A relative pattern starts from the file that holds it. */
static glob_t find_included(const char *path, bytes_t included)
{
    char *copy = must_copy(bytes_of(path));
    char *pattern = bytes_start_with(included, "/")
                        ? must_copy(included)
                        : must_format("%s/%.*s", dirname(copy), BYTES_ARGS(included));
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    free(pattern);
    free(copy);
    return found;
}

/* NOLINTNEXTLINE(misc-no-recursion): to DEPTH_MAX */
static bool search_file(search_t *search, const char *path, int depth)
{
    if (depth > DEPTH_MAX)
        return FAIL(search->problem, "%s is included over %d deep. Does it include itself?", path,
                    DEPTH_MAX);
    size_t size;
    char *text = file_read(path, FILE_MAX, &size, search->problem);
    if (!text)
        return false;
    bool whole = true;
    for (bytes_t rest = {text, size}; whole && rest.size; bytes_skip(&rest, "\n")) {
        burp_line_t line = burp_conf_parse_line(bytes_take_until(&rest, '\n'));
        if (bytes_are(line.name, search->name)) {
            free(search->value);
            search->value = burp_conf_unquote(line.value);
        } else if (line.included.size) {
            glob_t found = find_included(path, line.included);
            for (size_t i = 0; whole && i < found.gl_pathc; i++)
                whole = search_file(search, found.gl_pathv[i], depth + 1);
            globfree(&found);
        }
    }
    sodium_memzero(text, size); /* it holds the client's password */
    free(text);
    return whole;
}

char *burp_conf_get(const char *path, const char *name, problem_t *problem)
{
    search_t search = {name, must_copy(bytes_of("")), problem};
    if (search_file(&search, path, 0))
        return search.value;
    free(search.value);
    return NULL;
}

char *burp_conf_origin(const char *path, problem_t *problem)
{
    char *server = burp_conf_get(path, "server", problem);
    char *port = burp_conf_get(path, "status_port", problem);
    char *origin = server && port ? must_format("%s %s", server, port) : NULL;
    free(server);
    free(port);
    return origin;
}
