/* Texts that live as long as the daemon. Equal ones are one pointer, so a reload that changes
 * nothing takes no memory. For the loop's thread only. */
#ifndef DAEMON_BASE_INTERN_H
#define DAEMON_BASE_INTERN_H

const char *intern(const char *text);

/* The same for a text from malloc(), which it frees. */
const char *intern_take(char *text);

#endif
