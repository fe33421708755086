#include "worker/fetch/pace.h"

#include "base/macros.h"

enum { LARGE = 2000, MOST = 100000 };

pace_t pace_of(size_t clients)
{
    nanos_t count = (nanos_t)MIN(clients, MOST);
    if (count <= LARGE)
        return (pace_t){
            .poll = MILLISECONDS(1500),
            .ageing = SECONDS(8),
            .stale = MILLISECONDS(12500), /* with the default max_age, within the 15 s promised */
            .sweep = MIN(MAX(count * MILLISECONDS(8), SECONDS(4)), SECONDS(8)),
            .recheck = SECONDS(8),
            .busy_percent = 100,
            .quiet_percent = 2,
        };

    /* Polls and rescans stay at about 2% and 8% of a core: at 10,000 clients, 4 s and 12 s apart.
     */
    nanos_t ageing = MAX(count * count * 120, SECONDS(8));
    return (pace_t){
        .is_large = true,
        .poll = MAX(count * 400000, MILLISECONDS(1500)),
        .ageing = ageing,
        .stale = ageing + ageing / 4 + MILLISECONDS(4500),
        .sweep = SECONDS(8),
        .recheck = SECONDS(60),
        .busy_percent = 12,
    };
}
