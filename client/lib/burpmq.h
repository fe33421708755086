/* libburpmq: ask a burpmq broker about burp's clients, backups, logs and files.
 *
 *     char error[BURPMQ_ERROR_SIZE];
 *     burpmq_t *mq = burpmq_open("client.creds", error);
 *     burpmq_reply_t *reply = burpmq_query(mq, "c:");
 *     if (burpmq_reply_status(reply) == BURPMQ_OK)
 *         puts(burpmq_reply_data(reply));
 *     burpmq_reply_destroy(&reply);
 *     burpmq_close(&mq);
 *
 * Threads: use a handle from one thread at a time. Handles share nothing, and a reply is
 * independent of its handle.
 * Fork: a handle belongs to the process that opened it. In a child, its requests end with
 * BURPMQ_UNAVAILABLE; close it there, and open another.
 *
 * The library installs no signal handler and prints nothing. */
#ifndef BURPMQ_H
#define BURPMQ_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct burpmq burpmq_t;
typedef struct burpmq_reply burpmq_reply_t;

/* Every request ends exactly once, within its time limit, with one of these. */
typedef enum {
    BURPMQ_OK,
    BURPMQ_NOT_FOUND,   /* burp has no such client or backup */
    BURPMQ_BAD_QUERY,   /* not a query that burpmq passes on, or wrong parameters */
    BURPMQ_DENIED,      /* the key is unknown or revoked, or may not ask this */
    BURPMQ_BUSY,        /* a limit was reached: try again later */
    BURPMQ_TIMEOUT,     /* the deadline passed */
    BURPMQ_UNAVAILABLE, /* no broker, worker or burp server can be reached */
    BURPMQ_BURP_ERROR,  /* burp could not give a valid answer */
    BURPMQ_TOO_LARGE,   /* the request or its reply is over a limit */
    BURPMQ_UNSUPPORTED, /* the broker or the worker does not know this request */
    BURPMQ_CANCELLED,   /* burpmq_cancel ended it */
    BURPMQ_UNKNOWN      /* a failure that this release has no name for: see its message */
} burpmq_status_t;

typedef enum { BURPMQ_INTERACTIVE, BURPMQ_BACKGROUND } burpmq_priority_t;

#define BURPMQ_ERROR_SIZE 768

/* Reads a credentials file. It connects on the first request, so no broker need be up yet.
 * On failure, returns NULL and writes the reason to `error`, unless that is NULL. */
burpmq_t *burpmq_open(const char *credentials_path, char error[BURPMQ_ERROR_SIZE]);

/* Abandons the requests that have not been received. Sets *mq to NULL; NULL is accepted. */
void burpmq_close(burpmq_t **mq);

/* Options hold for the requests made after them. Each returns 0, or -1 for a bad value. */

/* NULL, the default, means the one server that the key is limited to, or else "default". */
int burpmq_set_server(burpmq_t *mq, const char *name);

/* The time from a request to its deadline, or for a stream the time that it may be idle.
 * 0, the default, means 30 s, 300 s to browse, or a method's own limit. */
int burpmq_set_timeout(burpmq_t *mq, double seconds);

/* How old a cached answer may be. The default is 2 s; with 0, burp is asked afresh. */
int burpmq_set_max_age(burpmq_t *mq, double seconds);

/* Interactive requests, the default, overtake background ones. */
int burpmq_set_priority(burpmq_t *mq, burpmq_priority_t priority);

/* Blocking calls. Destroy what they return. They return NULL only without memory, and the
 * burpmq_reply_ functions read NULL as that failure. */

/* burp's JSON for c:, c:X, c:X:b:N, c:X:b:N:l:LOG, c:X:b:N:p:PATH or c:X:b:N:p:* */
burpmq_reply_t *burpmq_query(burpmq_t *mq, const char *query);

/* burp's versions: {"client":"3.1.4","server":"3.1.4"}, and where the worker knows it, the
 * "cname" that it logs in with. */
burpmq_reply_t *burpmq_versions(burpmq_t *mq);

/* The broker's view of its servers: {"servers":[{"name":...,"workers":...},...]} */
burpmq_reply_t *burpmq_servers(burpmq_t *mq);

/* Calls one of the methods in docs/protocol.md. `client` is the burp client that it is about, and
 * `params` a JSON object. Either may be NULL. In `params`, write bytes over 127 as they are, not as
 * \u escapes. A method that this release doesn't know is passed on, but never sent twice. */
burpmq_reply_t *burpmq_call(burpmq_t *mq, const char *method, const char *client,
                            const char *params);

/* Calls that don't block. Any number of requests may be outstanding, and they end in any order.
 * Each returns the request's id, or 0 without memory. `tag` comes back with the reply. */
uint64_t burpmq_submit_query(burpmq_t *mq, const char *query, void *tag);
uint64_t burpmq_submit_versions(burpmq_t *mq, void *tag);
uint64_t burpmq_submit_servers(burpmq_t *mq, void *tag);
uint64_t burpmq_submit_call(burpmq_t *mq, const char *method, const char *client,
                            const char *params, void *tag);

/* The next request to have ended, or the next chunk of any stream. It waits for up to `wait_ms`:
 * not at all for 0, and with no limit for -1. NULL if nothing comes, or nothing is outstanding. */
burpmq_reply_t *burpmq_receive(burpmq_t *mq, int wait_ms);

/* Calls a method that gives a stream. Each chunk comes as a reply with the stream's id and tag.
 * A last reply, which is not a chunk, has the status: the stream is complete only if that is
 * BURPMQ_OK. The worker sends at most about 1 MB ahead of what has been read.
 *
 *     uint64_t id = burpmq_submit_stream(mq, "walk", "web1", "{\"backup\":7}", NULL);
 *     while (burpmq_reply_is_chunk(reply = burpmq_stream_read(mq, id, -1))) {
 *         fputs(burpmq_reply_data(reply), stdout);
 *         burpmq_reply_destroy(&reply);
 *     }
 *     if (burpmq_reply_status(reply) != BURPMQ_OK)
 *         fprintf(stderr, "%s\n", burpmq_reply_message(reply));
 *     burpmq_reply_destroy(&reply); */
uint64_t burpmq_submit_stream(burpmq_t *mq, const char *method, const char *client,
                              const char *params, void *tag);

/* As burpmq_receive, but for one stream alone. NULL at once if `id` is not an open stream. */
burpmq_reply_t *burpmq_stream_read(burpmq_t *mq, uint64_t id, int wait_ms);

/* Ends a request with BURPMQ_CANCELLED, unless it has ended. It must still be received.
 * A stream's unread chunks are dropped; if there were any, it always ends as cancelled. */
void burpmq_cancel(burpmq_t *mq, uint64_t id);

/* A descriptor for poll, select or epoll. When it is readable, call burpmq_receive(mq, 0) until
 * that returns NULL. It also wakes for deadlines and heartbeats. Don't read or close it. */
int burpmq_fd(burpmq_t *mq);

burpmq_status_t burpmq_reply_status(const burpmq_reply_t *reply);

/* 1 for a chunk of a stream, whose status is BURPMQ_OK. 0 for a reply that ends its request. */
int burpmq_reply_is_chunk(const burpmq_reply_t *reply);

/* A sentence that names the cause of a failure, or "". */
const char *burpmq_reply_message(const burpmq_reply_t *reply);

/* The JSON, ended by NUL, or "" after a failure. It need not be UTF-8.
 * A chunk of a stream of rows holds whole lines, each of which is a JSON object. */
const char *burpmq_reply_data(const burpmq_reply_t *reply);
size_t burpmq_reply_size(const burpmq_reply_t *reply);

/* The seconds from when burp was asked to when the worker sent the answer. */
double burpmq_reply_age(const burpmq_reply_t *reply);

uint64_t burpmq_reply_id(const burpmq_reply_t *reply);
void *burpmq_reply_tag(const burpmq_reply_t *reply);

/* Sets *reply to NULL; NULL is accepted. */
void burpmq_reply_destroy(burpmq_reply_t **reply);

/* "ok", "not_found" and so on. */
const char *burpmq_status_name(burpmq_status_t status);

#ifdef __cplusplus
}
#endif

#endif
