#include "client/cli/doctor/report.h"

#include <stdarg.h>

#include "client/cli/output.h"

volatile sig_atomic_t doctor_signal;

bool doctor_say(doctor_t *doctor, verdict_t verdict, const char *check, const char *format, ...)
{
    static const char *const verdicts[] = {"ok", "warning", "problem"};
    if (doctor_signal) /* a check that was cut short has found nothing */
        return false;
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    if (doctor->json) {
        printf("%s{\"check\":\"%s\",\"result\":\"%s\",\"message\":",
               doctor->checks ? "," : "{\"checks\":[", check, verdicts[verdict]);
        output_string(bytes_of(text));
        putchar('}');
    } else {
        printf("%-8s %-12s ", verdicts[verdict], check);
        output_text(bytes_of(text));
        putchar('\n');
        fflush(stdout);
    }
    doctor->checks++;
    doctor->problems += verdict == VERDICT_PROBLEM;
    return verdict != VERDICT_PROBLEM;
}

void doctor_conclude(const doctor_t *doctor)
{
    if (doctor->json)
        printf("],\"problems\":%zu}\n", doctor->problems);
    else if (doctor->problems)
        printf("Found %zu problem%s.\n", doctor->problems, doctor->problems == 1 ? "" : "s");
    else
        puts("Found no problem.");
}
