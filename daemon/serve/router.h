/* The router has the table of the kinds of request, and passes each request to its handler in
 * requests/. It first refuses one of another protocol version, of an unknown kind, or that is too
 * large for its user's quota. It keeps no state, and runs on the loop's thread. */
#pragma once

#include "daemon/serve/socket/connection.h"

request_handler router_handle;
