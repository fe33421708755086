/* A child gets one line, in which burp finds the query that was parsed and no command. */
#include "tests/fuzz/fuzz.h"

#include <ctype.h>

#include "proto/query.h"

/* burp passes over empty tokens, and `p` takes the rest of the line. */
static void check_as_burp_reads_it(const query_t *query, bytes_t line)
{
    CHECK(!isspace((unsigned char)line.data[line.size - 1]) && !bytes_hold(line, '\0'));
    bytes_t key = {0}, client = {0};
    while (line.size) {
        bytes_t token = bytes_take_until(&line, ':');
        bytes_skip(&line, ":");
        if (!key.size && bytes_are(token, "p"))
            break;
        CHECK(!bytes_hold(token, '\n') && (key.size || !bytes_are(token, "j")));
        client = bytes_are(key, "c") ? token : client;
        key = key.size && token.size ? (bytes_t){0} : key.size ? key : token;
    }
    CHECK(bytes_equal(client, query->client));
}

static void fuzz(bytes_t input)
{
    static char buffer[QUERY_TEXT_SIZE];
    query_t query;
    problem_t problem;
    if (!query_parse(&query, input, &problem))
        return;
    bytes_t text = query_format(&query, buffer);
    check_as_burp_reads_it(&query, text);
    query_t moved = query_within(&query, text);
    CHECK(bytes_equal(moved.client, query.client) && bytes_equal(moved.path, query.path) &&
          bytes_equal(moved.log, query.log));
}
