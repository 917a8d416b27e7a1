/* This module keeps text from outside from controlling the user's terminal. Messages quote file
 * names and other such text, which may hold escape sequences. So the module replaces `stderr` or
 * `stdout` with a stream that writes each control character, other than a line end or a tab, as
 * \xNN, and no caller of printf() has to think of it.
 *
 * The new streams last as long as the process. Code that means to control the terminal writes to
 * the file descriptor. */
#pragma once

/* Call each at most once, before anything is printed to its stream. */
void terminal_escape_errors(void);
void terminal_escape_output(void);
