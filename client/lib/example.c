/* Prints the backups of each client named, asking about them all at once.
 *
 *     cc example.c $(pkg-config --cflags --libs burpmq) -o example
 *     ./example client.creds web1 web2 */
#include <burpmq.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    char error[BURPMQ_ERROR_SIZE] = "usage: example CREDENTIALS CLIENT...";
    burpmq_t *mq = argc > 2 ? burpmq_open(argv[1], error) : NULL;
    if (!mq) {
        fprintf(stderr, "%s\n", error);
        return 2;
    }

    int failures = 0;
    for (int i = 2; i < argc; i++) {
        char query[300];
        snprintf(query, sizeof query, "c:%s", argv[i]);
        failures += burpmq_submit_query(mq, query, argv[i]) == 0;
    }

    burpmq_reply_t *reply;
    while ((reply = burpmq_receive(mq, -1))) {
        const char *client = burpmq_reply_tag(reply);
        if (burpmq_reply_status(reply) == BURPMQ_OK) {
            printf("%s %s\n", client, burpmq_reply_data(reply));
        } else {
            fprintf(stderr, "%s: %s\n", client, burpmq_reply_message(reply));
            failures++;
        }
        burpmq_reply_destroy(&reply);
    }

    burpmq_close(&mq);
    return failures > 0;
}
