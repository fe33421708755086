#include "client/cli/restore/password.h"

#include <unistd.h>

#include "base/file.h"
#include "base/runtime/alloc.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static char *read_file(const char *path, problem_t *problem)
{
    FILE *file = fopen(path, "re");
    char *line = NULL, *password = NULL;
    ssize_t size = file ? getline(&line, &(size_t){0}, file) : -1;
    bytes_t text = {line, size > 0 ? strcspn(line, "\r\n") : 0};
    bytes_skip(&text, BYTE_ORDER_MARK);
    if (!file || ferror(file))
        file_explain(problem, "read", path);
    else if (!text.size || bytes_hold((bytes_t){line, (size_t)size}, '\0'))
        problem_set(problem, "the first line of %s must be the password, as UTF-8 text", path);
    else
        password = must_copy(text);
    if (file)
        fclose(file);
    free(line);
    return password;
}

char *password_read(const options_t *options, problem_t *problem)
{
    const char *path = options->value[OPTION_PASSWORD_FILE];
    if (!options->value[OPTION_ASK_PASSWORD])
        return path ? read_file(path, problem) : must_copy(bytes_of(getenv("BURPMQ_PASSWORD")));
    const char *typed = path ? NULL : getpass("The backup's password: ");
    if (typed && *typed)
        return must_copy(bytes_of(typed));
    problem_set(problem, path ? "give --ask-password or --password-file, not both"
                              : "no password was typed");
    return NULL;
}
