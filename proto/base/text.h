/* This module builds short strings in the caller's memory, and reads numbers and sizes from text.
 * It allocates nothing and keeps no state. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UTF8_BOM "\xef\xbb\xbf"

/* A string that grows inside the caller's array. It always ends with a NUL, and what does not fit
 * is cut off. */
struct text {
    char *data;
    size_t size;
    size_t length;
};

/* Starts an empty string in the array. */
struct text text_on(char *data, size_t size);
void text_add(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Adds the count and its noun, as in "1 entry" or "2 entries". */
void text_add_count(struct text *text, uint64_t count, const char *one, const char *many);

/* Adds the numbers with the separator between them, as in "8x3x32x32". */
void text_add_numbers(struct text *text, const int64_t *values, int count, char separator);

/* Returns the length of the UTF-8 character that `text` starts with. Returns 0 for a control
 * character, for one that changes the direction of writing, and for a byte that starts no valid
 * character. */
size_t text_printable_bytes(const char *text);

/* Adds `raw` with each byte that is not printable written as \xNN. That takes up to four times its
 * length. */
void text_add_printable(struct text *text, const char *raw);

/* text_size() formats a size for people, such as "1.5 MiB": printf("%s", text_size(n).text). */
struct size_text {
    char text[24];
};
struct size_text text_size(uint64_t bytes);

/* Reads a whole decimal number of at most `max`, with no sign or spaces. */
bool text_read_number(const char *text, uint64_t max, uint64_t *value);

/* Reads "4096", "64MiB", "1.5 GiB" or "10MB". K, M and G alone are binary. */
bool text_read_size(const char *text, uint64_t *bytes);
