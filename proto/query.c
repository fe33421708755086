#include "proto/query.h"

#include <inttypes.h>
#include <limits.h>

#define FORMS "c:, c:CLIENT, c:CLIENT:b:N, c:CLIENT:b:N:l:LOG or c:CLIENT:b:N:p:PATH"

static bool parse_backup(query_t *query, bytes_t digits, problem_t *problem)
{
    uint64_t number = 0;
    size_t size = 0;
    while (size < digits.size && digits.data[size] >= '0' && digits.data[size] <= '9' &&
           number <= INT32_MAX)
        number = number * 10 + (uint64_t)(digits.data[size++] - '0');
    if (size < digits.size || number == 0 || number > INT32_MAX)
        return FAIL(problem, "a backup is a number from 1 to %d", INT32_MAX);
    query->kind = QUERY_BACKUP;
    query->backup = (uint32_t)number;
    return true;
}

static bool parse_log(query_t *query, bytes_t log, problem_t *problem)
{
    query->kind = QUERY_LOG;
    query->log = log;
    return ((bytes_skip(&log, "backup") || bytes_skip(&log, "restore") ||
             bytes_skip(&log, "verify")) &&
            (log.size == 0 || bytes_are(log, "_stats"))) ||
           FAIL(problem, "a log is backup, restore or verify, or one of those with _stats");
}

bool query_check_client(bytes_t name, problem_t *problem)
{
    return (name.size && name.size <= NAME_MAX && !bytes_hold(name, ':') &&
            !bytes_hold(name, '\n') && !bytes_hold(name, '\0')) ||
           FAIL(problem, "a client's name must have 1 to %d bytes, and no colon, newline or NUL",
                NAME_MAX);
}

bytes_t query_trim_path(bytes_t path)
{
    while (path.size > 1 && path.data[path.size - 1] == '/')
        path.size--;
    return path;
}

static bool parse_path(query_t *query, bytes_t path, problem_t *problem)
{
    if (bytes_start_with(path, "*")) {
        query->kind = QUERY_FILES;
        return path.size == 1 || FAIL(problem, "burp has no patterns: use p:* alone, or a path");
    }
    query->kind = QUERY_DIRECTORY;
    query->path = query_trim_path(path);
    return true;
}

bool query_parse(query_t *query, bytes_t text, problem_t *problem)
{
    *query = (query_t){.kind = QUERY_CLIENTS};
    if (text.size && text.data[text.size - 1] == '\n')
        text.size--;
    if (text.size > QUERY_MAX)
        return FAIL(problem, "burp cannot take a query of over %d bytes", QUERY_MAX);
    if (bytes_hold(text, '\0'))
        return FAIL(problem, "a query cannot hold a NUL byte");
    if (bytes_start_with(text, "j:"))
        return FAIL(problem, "j: commands are refused: they would change burp for other callers");
    if (!bytes_skip(&text, "c:"))
        return FAIL(problem, "a query must read " FORMS);
    if (text.size == 0)
        return true;

    query->kind = QUERY_CLIENT;
    query->client = bytes_take_until(&text, ':');
    if (query->client.size == 0 || bytes_hold(query->client, '\n'))
        return FAIL(problem, "a client's name cannot be empty or hold a newline");
    if (text.size == 0)
        return true;
    if (!bytes_skip(&text, ":b:"))
        return FAIL(problem, "a query must read " FORMS ", and CLIENT cannot hold a colon");
    if (!parse_backup(query, bytes_take_until(&text, ':'), problem))
        return false;
    if (bytes_skip(&text, ":l:"))
        return parse_log(query, text, problem);
    if (bytes_skip(&text, ":p:"))
        return parse_path(query, text, problem);
    return text.size == 0 || FAIL(problem, "only :l:LOG or :p:PATH may follow a backup's number");
}

static char *append(char *end, const char *key, bytes_t value)
{
    end = stpcpy(end, key);
    return value.size ? mempcpy(end, value.data, value.size) : end;
}

bytes_t query_format(const query_t *query, char buffer[static QUERY_TEXT_SIZE])
{
    char *end = append(buffer, "c:", query->client);
    if (query->kind >= QUERY_BACKUP)
        end += sprintf(end, ":b:%" PRIu32, query->backup);
    if (query->kind == QUERY_LOG)
        end = append(end, ":l:", query->log);
    if (query_browses(query))
        end = append(end, ":p:", query->kind == QUERY_FILES ? bytes_of("*") : query->path);

    /* burp strips white space from the end of a line, and would answer about another name. */
    if (strchr(" \t\n\v\f\r", end[-1]))
        *end++ = query->kind == QUERY_CLIENT ? ':' : '/';
    return (bytes_t){buffer, (size_t)(end - buffer)};
}

query_t query_within(const query_t *query, bytes_t text)
{
    query_t copy = *query;
    bytes_skip(&text, "c:");
    copy.client = bytes_take_until(&text, ':');
    if (bytes_skip(&text, ":b:"))
        bytes_take_until(&text, ':');
    if (bytes_skip(&text, ":l:"))
        copy.log.data = text.data;
    if (bytes_skip(&text, ":p:"))
        copy.path.data = text.data;
    return copy;
}
