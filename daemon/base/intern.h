/* Texts that live as long as the daemon. Equal ones are one pointer, so a reload that changes
 * nothing takes no memory. For the loop's thread only. */
#pragma once

const char *intern(const char *text);

/* The same for a text from malloc(), which it frees. */
const char *intern_take(char *text);
