#include "client/cli/base/progress_bar.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

void progress_bar_draw(size_t done, size_t total, double elapsed_s)
{
    static const char filled[] = "########################################";
    struct winsize window;
    char figures[80];

    if (total == 0 || ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0)
        return;
    int length = snprintf(figures, sizeof figures, " %zu/%zu  %.0f s", done, total, elapsed_s);
    int room = (window.ws_col ? window.ws_col : 80) - length - 3;
    int width = MAX(MIN(room, (int)sizeof filled - 1), 1);
    dprintf(STDERR_FILENO, ERASE_LINE "[%-*.*s]%s", width, (int)((size_t)width * done / total),
            filled, figures);
}

void progress_bar_erase(void)
{
    if (isatty(STDERR_FILENO))
        dprintf(STDERR_FILENO, ERASE_LINE);
}
