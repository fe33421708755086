#include "base/runtime/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef CLOSEFROM_IN_LIBBSD
#include <bsd/unistd.h>
#endif

#include "base/runtime/alloc.h"

static size_t count_of(char **variables)
{
    size_t count = 0;
    while (variables && variables[count])
        count++;
    return count;
}

/* Replaces the variable of the same name, or else fills the NULL at the end. */
static void put_variable(char **environment, char *variable)
{
    size_t name_size = strcspn(variable, "=") + 1;
    while (*environment && strncmp(*environment, variable, name_size) != 0)
        environment++;
    *environment = variable;
}

/* This process's environment with the variables, and with `preload` unless that is NULL. */
static char **environment_with(char **variables, char *preload)
{
    size_t inherited = count_of(environ), added = count_of(variables);
    char **environment = must(calloc(inherited + added + 2, sizeof *environment));
    for (size_t i = 0; i < inherited + added; i++)
        put_variable(environment, i < inherited ? environ[i] : variables[i - inherited]);
    if (preload)
        put_variable(environment, preload);
    return environment;
}

/* Runs between fork and exec in a program with threads, so it only makes system calls.
 * A failure of exec is written to `report`. */
static _Noreturn void become(const process_plan_t *plan, char **environment, pid_t parent,
                             int report)
{
    setpgid(0, 0);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
        _exit(127);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* It is ignored for burp, which when its server refuses it would die before it says so. */
    signal(SIGPIPE, plan->dies_of_sigpipe ? SIG_DFL : SIG_IGN);

    /* Move every descriptor clear of the numbers wanted before filling any of those. */
    int count = plan->fd_count;
    int moved[PROCESS_FDS_MAX + 1];
    for (int n = 0; n <= count; n++)
        moved[n] = fcntl(n < count ? plan->fds[n] : report, F_DUPFD, count + 1);
    for (int n = 0; n <= count; n++)
        dup3(moved[n], n, n < count ? 0 : O_CLOEXEC);
    closefrom(count + 1);

    execve(plan->argv[0], (char *const *)plan->argv, environment);
    int error = errno;
    _exit(write(count, &error, sizeof error) < 0 ? 126 : 127);
}

pid_t process_start(const process_plan_t *plan, problem_t *problem)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0) {
        problem_set(problem, "cannot start %s: %m", plan->argv[0]);
        return -1;
    }
    char *preload = plan->preload ? must_format("LD_PRELOAD=%s", plan->preload) : NULL;
    char **environment = environment_with(plan->variables, preload);
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0)
        become(plan, environment, parent, report[1]);

    int error = errno;
    close(report[1]);
    if (pid > 0 && read(report[0], &error, sizeof error) > 0) {
        waitpid(pid, NULL, 0);
        pid = -1;
    }
    if (pid < 0)
        problem_set(problem, "cannot start %s: %s", plan->argv[0], strerror(error));
    close(report[0]);
    free(environment);
    free(preload);
    return pid;
}

void process_kill(pid_t pid)
{
    kill(-pid, SIGKILL);
    kill(pid, SIGKILL); /* in case it has left its group */
}

bool process_reap(pid_t pid, int *status)
{
    return waitpid(pid, status, WNOHANG) != 0;
}

bool process_await(pid_t pid, nanos_t timeout, int *status)
{
    for (nanos_t until = clock_now() + timeout; !process_reap(pid, status); usleep(1000)) {
        if (clock_now() >= until) {
            process_kill(pid);
            waitpid(pid, status, 0);
            return false;
        }
    }
    return true;
}

char *process_sibling(const char *name)
{
    char self[PATH_MAX];
    ssize_t size = readlink("/proc/self/exe", self, sizeof self);
    const char *slash = size > 0 ? memrchr(self, '/', (size_t)size) : NULL;
    return must_format("%.*s/%s", slash ? (int)(slash - self) : 0, self, name);
}
