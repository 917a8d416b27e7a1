/* A client's connection, and the requests that it has in progress. */
#pragma once

#include "daemon/base/channel.h"
#include "daemon/base/quotas.h"
#include "daemon/schedule/gpus/presence.h"

struct connection {
    struct channel channel;
    struct account *account;
    struct exchange *exchanges;
    uint64_t last_request; /* a number that rises with every request to the daemon */
    size_t request_bytes;  /* of that one */
    size_t buffer_bytes;
    struct presence presence;
    bool was_silent;
    bool rests;
    struct connection *prev, *next;
};

/* Embed it in a request that is answered later. */
struct exchange {
    struct connection *connection; /* NULL once the client has gone */
    Pretune__Request *request;
    struct account *account;
    size_t bytes;   /* that it is charged with */
    bool is_silent; /* it gets no response */
    /* Optional: the client has gone. The exchange must still be ended, now or later. */
    void (*on_abandoned)(struct exchange *exchange);
    struct exchange *prev, *next;
};

void connection_accept(uv_stream_t *listener);
bool connection_any_open(void);
void connection_close_all(void);

/* Ends the pause in reading that follows a silent request. */
void connection_read_all(void);

/* Whether no request that gets no response is still in progress. */
bool connection_is_all_handled(void);

/* Takes the request, which exchange_end() frees. Ending twice is harmless. */
void exchange_begin(struct exchange *exchange, struct connection *connection,
                    Pretune__Request *request);
void exchange_end(struct exchange *exchange);

/* For a request that gets no response, and goes on if its client leaves. */
void exchange_silence(struct exchange *exchange);

/* Whether the client may change the cache by hand. `what` is such as "importing". */
bool exchange_may_change(const struct exchange *exchange, const char *what, struct error *error);

/* Fills in the version and the id. Does nothing if the client has gone. */
void exchange_respond(const struct exchange *exchange, Pretune__Response *response);
/* `position` is 0 to refuse the whole request. */
void exchange_refuse(const struct exchange *exchange, uint32_t position, const struct error *error);
