/* An exchange is a request in progress, together with the way back to its client. It owns the
 * request, whose size counts against the user's quota until the exchange ends.
 *
 * An exchange may outlive its connection, and responding then does nothing. So a handler need not
 * check whether its client is still there. Use it only on the loop's thread. */
#pragma once

#include "daemon/serve/socket/connection.h"

/* Embed it in the state of a request that is answered later. To respond at once, a temporary one
 * with only the connection and the request will do. */
struct exchange {
    struct connection *connection; /* NULL once the client has gone */
    Pretune__Request *request;
    struct account *account;
    size_t bytes;   /* charged to the account */
    bool is_silent; /* it gets no response */
    /* If set, it is called when the client has gone. The exchange must still be ended. */
    void (*on_abandoned)(struct exchange *exchange);
    struct exchange *prev, *next;
};

/* Takes the request, which exchange_end() frees. Ending twice is harmless. */
void exchange_begin(struct exchange *exchange, struct connection *connection,
                    Pretune__Request *request);
void exchange_end(struct exchange *exchange);

/* Detaches a request that gets no response from its connection, so that it goes on if its client
 * leaves. Call it before the handler returns. */
void exchange_silence(struct exchange *exchange);

/* Says whether any silent request is still in progress. */
bool exchange_any_silent(void);

/* Says whether the client may change the cache by hand. `what` names the change for the error, such
 * as "importing". Call it before the handler returns, and before exchange_silence(). */
bool exchange_may_change(const struct exchange *exchange, const char *what, struct error *error);

/* Fills in the response's version and id, and sends it. The response is only borrowed. */
void exchange_respond(const struct exchange *exchange, Pretune__Response *response);

/* Responds to the whole request with the error. */
void exchange_refuse(const struct exchange *exchange, const struct error *error);
