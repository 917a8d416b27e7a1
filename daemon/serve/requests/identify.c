#include "daemon/serve/requests/identify.h"

#include "daemon/schedule/gpus/inventory.h"
#include "proto/base/memory.h"

struct identifying {
    struct exchange exchange;
    struct inventory_waiter waiter;
};

static void end(struct exchange *exchange)
{
    struct identifying *identifying = CONTAINER_OF(exchange, struct identifying, exchange);

    inventory_withdraw(&identifying->waiter);
    quotas_return(exchange->account, QUOTA_ADMIN_REQUESTS, 1);
    exchange_end(exchange);
    free(identifying);
}

static void on_inventory(struct inventory_waiter *waiter, const struct error *failure)
{
    struct exchange *exchange = &CONTAINER_OF(waiter, struct identifying, waiter)->exchange;
    Pretune__Response response = PRETUNE__RESPONSE__INIT;
    struct device device;
    struct error error;

    if (!failure && inventory_find(exchange->request->identify->device, &device, &error)) {
        Pretune__Environment environment =
            inventory_environment(&device, &(Pretune__LibrarySet)PRETUNE__LIBRARY_SET__INIT);
        response.body_case = PRETUNE__RESPONSE__BODY_IDENTIFIED;
        response.identified = &environment;
        exchange_respond(exchange, &response);
    } else {
        exchange_refuse(exchange, 0, failure ? failure : &error);
    }
    end(exchange);
}

void identify_begin(struct connection *connection, Pretune__Request *request)
{
    struct identifying *identifying = NEW(struct identifying);
    struct error error;

    quotas_take(connection->account, QUOTA_ADMIN_REQUESTS, 1);
    exchange_begin(&identifying->exchange, connection, request);
    identifying->exchange.on_abandoned = end;
    identifying->waiter.on_known = on_inventory;
    if (quotas_check(connection->account, QUOTA_ADMIN_REQUESTS, 0, &error))
        inventory_await(&identifying->waiter);
    else
        on_inventory(&identifying->waiter, &error);
}
