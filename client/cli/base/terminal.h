/* Messages quote file names and other text from outside, which may hold escape sequences. These
 * functions replace a standard stream with one that writes each control character, other than a
 * line end or a tab, as \xNN. So no caller of printf() has to think of that. Code that means to
 * control the terminal writes to the file descriptor. */
#pragma once

/* Call each at most once, before anything is printed to its stream. */
void terminal_escape_errors(void);
void terminal_escape_output(void);
