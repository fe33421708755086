#include "proto/figures.h"

#include <inttypes.h>

void figures_write(FILE *out, const figures_t *figures)
{
    const char *comma = "";
#define X(name, grows, description)                                 \
    fprintf(out, "%s\"" #name "\":%" PRIu64, comma, figures->name); \
    comma = ",";
    FIGURES(X)
#undef X
    (void)comma;
}
