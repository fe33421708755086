/* Numbers as people read them. A negative count, size or duration is unknown, and reads "-". */
#pragma once

#include <stdint.h>

typedef struct {
    char text[40];
} human_t;

human_t human_count(int64_t count);      /* 81,200 */
human_t human_size(int64_t bytes);       /* 1.5 MiB */
human_t human_duration(int64_t seconds); /* 2m05s */
human_t human_period(int64_t seconds);   /* 3 days; 36 hours */
human_t human_date(int64_t timestamp);   /* 2024-01-31 23:59, in local time */
human_t human_age(int64_t timestamp);    /* 3d ago; in 2h */
