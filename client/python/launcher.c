/* The wheel's `pretune` and `pretuned`: each becomes the program of its name inside the package. An
 * interpreter in between would start slowly, and change the signals and variables that it hands on.
 */
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXIT_NOT_FOUND 127

/* From the scripts' folder: an environment or a prefix, and then pip's --target. */
#define PACKAGE "/../{lib/python3*/*-packages,lib64/python3*/*-packages,lib/python,.}/pretune"

static char *quote_for_glob(char *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("\\*?[]{},", *text))
            *out++ = '\\';
        *out++ = *text;
    }
    return out;
}

int main(int argc, char **argv)
{
    char pattern[3 * PATH_MAX];
    char folder[PATH_MAX];
    glob_t matches;

    (void)argc;
    if (!realpath("/proc/self/exe", folder)) {
        perror("pretune: /proc/self/exe");
        return EXIT_NOT_FOUND;
    }
    char *name = strrchr(folder, '/');
    *name++ = '\0';
    snprintf(quote_for_glob(pattern, folder), PATH_MAX, PACKAGE "/_native/bin/%s", name);
    if (glob(pattern, GLOB_BRACE, NULL, &matches) != 0) {
        fprintf(stderr, "%s: the environment of %s has no pretune package; install it again\n",
                name, folder);
        return EXIT_NOT_FOUND;
    }
    execv(matches.gl_pathv[0], argv);
    perror(matches.gl_pathv[0]);
    globfree(&matches);
    return EXIT_NOT_FOUND;
}
