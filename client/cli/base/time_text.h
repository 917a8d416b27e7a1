/* This module reads and writes times and durations in the forms that people use. Dates are in the
 * local time zone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Reads a time ago, such as "90s", "15 min", "1.5h", "7d" or "2w", or a date such as "2026-12-24"
 * with or without a time of day. Returns false for any other text. */
bool time_text_read(const char *text, int64_t *unix_ms);

struct time_text {
    char text[32];
};

/* Returns a text such as "2026-12-24 18:30". */
struct time_text time_text_date(int64_t unix_ms);

/* Returns a text such as "12 ms", "3.4 s" or "1.2 h". */
struct time_text time_text_duration(double ms);
