/* This module interns strings: it keeps one copy of each for as long as the daemon runs. Nobody
 * frees an interned string, and two of them are equal exactly if their pointers are. The settings
 * are interned, so that their strings outlive a reload, and a reload that changes nothing takes no
 * memory. Call these functions only on the loop. */
#pragma once

/* Returns the interned copy of `text`, which it only borrows. */
const char *intern(const char *text);

/* Returns the interned copy of `text`, and takes ownership of `text`, which comes from malloc().
 * NULL counts as a failed allocation, and aborts. */
const char *intern_take(char *text);
