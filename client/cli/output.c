#include "client/cli/output.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"

exit_code_t exit_code_of(burpmq_status_t status)
{
    switch (status) {
    case BURPMQ_OK:
        return CODE_DONE;
    case BURPMQ_NOT_FOUND:
        return CODE_NOT_FOUND;
    case BURPMQ_BAD_QUERY:
        return CODE_BAD_USAGE;
    case BURPMQ_DENIED:
        return CODE_DENIED;
    default:
        return CODE_NO_ANSWER;
    }
}

void output_note(const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    char *printable = text_printable(bytes_of(line));
    fprintf(stderr, "burpmq: %s\n", printable);
    free(printable);
}

exit_code_t output_failure(const options_t *options, const failure_t *failure)
{
    output_note("%s: %s", burpmq_status_name(failure->status), failure->problem.text);
    if (options->value[OPTION_JSON]) {
        putchar('{');
        output_error_members(failure->status, failure->problem.text);
        puts("}");
    }
    return exit_code_of(failure->status);
}

void output_error_members(burpmq_status_t status, const char *message)
{
    printf("\"error\":\"%s\"", burpmq_status_name(status));
    output_member("message", message);
}

void output_member(const char *key, const char *text)
{
    printf(",\"%s\":", key);
    output_string(bytes_of(text));
}

void output_figure(const char *key, int64_t figure)
{
    if (figure < 0)
        printf(",\"%s\":null", key);
    else
        printf(",\"%s\":%" PRId64, key, figure);
}

void output_string(bytes_t bytes)
{
    text_write_json(stdout, bytes);
}

/* Removes and returns the leading bytes that are printable ASCII, or those that are not. */
static bytes_t take_run(bytes_t *bytes, bool plain)
{
    bytes_t run = {bytes->data, 0};
    while (run.size < bytes->size &&
           (run.data[run.size] >= ' ' && run.data[run.size] <= '~') == plain)
        run.size++;
    *bytes = bytes_after(*bytes, run.size);
    return run;
}

void output_json_to(FILE *file, bytes_t json)
{
    while (json.size) {
        bytes_t plain = take_run(&json, true);
        fwrite(plain.data, 1, plain.size, file);
        if (!json.size)
            return;

        /* In compact JSON, any other byte is inside a string. */
        char *quoted;
        size_t size;
        FILE *out = must(open_memstream(&quoted, &size));
        text_write_json(out, take_run(&json, false));
        fclose(out);
        fwrite((char *)must(quoted) + 1, 1, size - 2, file);
        free(quoted);
    }
}

void output_json(bytes_t json)
{
    output_json_to(stdout, json);
}

void output_text(bytes_t bytes)
{
    while (bytes.size) {
        char *printable = text_printable(bytes_take_until(&bytes, '\t'));
        fputs(printable, stdout);
        free(printable);
        if (bytes_skip(&bytes, "\t"))
            putchar('\t');
    }
}

void output_name_to(FILE *file, const char *name)
{
    char *printable = text_printable(bytes_of(name));
    fputs(printable, file);
    free(printable);
}

bool output_flush(void)
{
    static bool failed;
    if (failed)
        return false;
    if (fflush(stdout) != 0)
        output_note("cannot write to standard output: %m");
    else if (ferror(stdout))
        output_note("cannot write to standard output");
    failed = ferror(stdout) != 0;
    return !failed;
}

bool output_wait(int fd, nanos_t until)
{
    struct pollfd fds[] = {{STDOUT_FILENO, 0}, {fd, POLLIN}};
    int wait_ms = until == NEVER ? -1 : (int)to_milliseconds(until - clock_now());
    if (poll(fds, COUNT_OF(fds), wait_ms) <= 0 || !fds[0].revents)
        return true;
    raise(SIGPIPE); /* as a write would */
    output_note("cannot write to standard output: its reader has gone");
    return false;
}
