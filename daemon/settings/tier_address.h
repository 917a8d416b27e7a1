/* This module parses the setting tier-address, which says where the tier's Valkey or Redis server
 * listens. It keeps no state and resolves no name. */
#pragma once

#include <stdbool.h>

struct tier_address {
    char host[256]; /* or the path of a Unix socket */
    int port;       /* 0 for a Unix socket */
};

#define TIER_ADDRESS_FORMS \
    "HOST, HOST:PORT, [IPV6]:PORT or a socket's absolute path, with no password"

/* Returns false unless the text has one of those forms, after an optional redis://, valkey:// or
 * unix://. The default port is 6379. */
bool tier_address_read(const char *text, struct tier_address *address);
