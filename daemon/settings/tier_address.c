#include "daemon/settings/tier_address.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "proto/base/paths.h"
#include "proto/base/text.h"

#define DEFAULT_PORT 6379

bool tier_address_read(const char *text, struct tier_address *address)
{
    struct sockaddr_un ignored;
    struct error unused;
    uint64_t port = DEFAULT_PORT;

    if (fnmatch("@(redis|valkey|unix)://*", text, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
        text = strchr(text, ':') + strlen("://");
    if (*text == '/') {
        address->port = 0;
        snprintf(address->host, sizeof address->host, "%s", text);
        return path_to_socket_address(text, &ignored, &unused);
    }
    bool bracketed = *text == '[';
    const char *host = text + bracketed;
    size_t length = strcspn(host, bracketed ? "]" : ":");
    if (length == 0 || length >= sizeof address->host || strpbrk(text, "@/ \t") ||
        (bracketed && !host[length]))
        return false;
    const char *rest = host + length + bracketed;
    if (*rest && (*rest != ':' || !text_read_number(rest + 1, UINT16_MAX, &port)))
        return false;
    address->port = (int)port;
    snprintf(address->host, sizeof address->host, "%.*s", (int)length, host);
    return port > 0;
}
