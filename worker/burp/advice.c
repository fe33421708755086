#include "worker/burp/advice.h"

#include <string.h>

#include "base/macros.h"

#define NO_SLOT "SSL connect error" /* all that burp says when max_status_children is reached */

bool advice_means_no_slot(const char *words)
{
    return strstr(words, NO_SLOT) != NULL;
}

problem_t advice_on_refusal(const char *words, size_t admitted, size_t wanted)
{
    static const char *const advice[][2] = {
        {"Could not connect",
         "Is the burp server running, with listen_status set in burp-server.conf?"},
        {"unable to authorise", "Check cname and password in the file that bconfcli names"},
        {"client denied by network_allow_status",
         "Add this host to network_allow_status, in this client's file on the burp server"},
        {"Monitor is not allowed", "Set client_can_monitor = 1 for this client on the burp server"},
        {NO_SLOT, "In burp-server.conf, other monitors may have used up max_status_children, or "
                  "network_allow_status may leave this host out. Or a certificate is not trusted"},
        {"Can't read ssl_cert",
         "This user must be able to read it, and OpenSSL refuses SHA-1 and short keys"},
        {ADVICE_FAILING_OVER, "A worker keeps to one server, and does not follow server_failover"},
    };
    problem_t problem;
    if (admitted && advice_means_no_slot(words)) {
        problem_set(&problem,
                    "burp refused child %zu of %zu. Raise max_status_children in burp-server.conf, "
                    "or set pool = %zu",
                    admitted + 1, wanted, admitted);
        return problem;
    }
    problem_set(&problem, "burp's monitor cannot start: %s",
                *words ? words : "it ended without a word");
    for (size_t i = 0; i < COUNT_OF(advice); i++)
        if (strcasestr(words, advice[i][0])) /* before 2.3.4, burp uses no capital */
            problem_set(&problem, "%s. %s", problem.text, advice[i][1]);
    return problem;
}
