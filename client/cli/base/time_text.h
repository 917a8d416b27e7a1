/* Moments and durations as people type and read them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* "90s", "15 min", "1.5h", "7d" or "2w" ago, or a local "2026-12-24" with or without a time. */
bool moment_read(const char *text, int64_t *unix_ms);

struct moment_text {
    char text[32];
};
struct moment_text moment_text(int64_t unix_ms);

/* Such as "12 ms", "3.4 s" or "1.2 h". */
struct moment_text moment_duration(double ms);
