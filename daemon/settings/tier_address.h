/* Where the tier's server is. */
#pragma once

#include <stdbool.h>

struct tier_address {
    char host[256]; /* or the path of a Unix socket */
    int port;       /* 0 for that */
};

#define TIER_ADDRESS_FORMS \
    "HOST, HOST:PORT, [IPV6]:PORT or a socket's absolute path, with no password"

/* It may start with redis://, valkey:// or unix://. */
bool tier_address_read(const char *text, struct tier_address *address);
