#include "proto/paths.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

bool path_format(char *path, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(path, PATH_MAX, format, arguments);
    va_end(arguments);
    return length >= 0 && length < PATH_MAX;
}

bool path_beside(char *path, const char *file, const char *name)
{
    const char *slash = strrchr(file, '/');

    return path_format(path, "%.*s%s", slash ? (int)(slash + 1 - file) : 0, file, name);
}

bool path_beside_program(char *path, const char *name)
{
    char program[PATH_MAX];

    return realpath("/proc/self/exe", program) && path_beside(path, program, name);
}

const char *path_from_environment(const char *variable)
{
    const char *value = getenv(variable);

    return value && *value ? value : NULL;
}

bool path_of_user_socket(char *path)
{
    const char *runtime = path_from_environment("XDG_RUNTIME_DIR");

    if (runtime)
        return path_format(path, "%s/pretune/pretune.sock", runtime);
    return path_format(path, "/tmp/pretune-%u/pretune.sock", geteuid());
}

bool path_to_socket_address(const char *path, struct sockaddr_un *address, struct error *error)
{
    size_t length = strlen(path);

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (length == 0 || length >= sizeof address->sun_path)
        return fail(error, STATUS_INVALID, "a socket's path takes 1 to %zu bytes, not %zu: %s",
                    sizeof address->sun_path - 1, length, path);
    memcpy(address->sun_path, path, length);
    return true;
}

bool device_name_at(const char *visible, unsigned ordinal, char *name, size_t size)
{
    if (!visible)
        return snprintf(name, size, "%u", ordinal) > 0;
    for (; ordinal > 0; ordinal--) {
        visible = strchr(visible, ',');
        if (!visible)
            return false;
        visible++;
    }
    visible += strspn(visible, " ");
    snprintf(name, size, "%.*s", (int)strcspn(visible, ", "), visible);
    return *name && *name != '-';
}
