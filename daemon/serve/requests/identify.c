/* This file handles the request that asks which model a GPU of this node is. It waits on the loop
 * for the inventory, and answers from that. */
#include "daemon/serve/requests/handlers.h"

#include "daemon/schedule/gpus/inventory.h"
#include "proto/base/memory.h"

struct identify_request {
    struct exchange exchange;
    struct inventory_waiter waiter;
};

static void on_inventory(struct inventory_waiter *waiter, const struct error *failure);
static void end(struct exchange *exchange);

void identify_begin(struct connection *connection, Pretune__Request *request)
{
    struct identify_request *identify = NEW(struct identify_request);
    struct error error;

    quotas_take(connection->account, QUOTA_ADMIN_REQUESTS, 1);
    exchange_begin(&identify->exchange, connection, request);
    identify->exchange.on_abandoned = end;
    identify->waiter.on_known = on_inventory;
    if (quotas_check(connection->account, QUOTA_ADMIN_REQUESTS, 0, &error))
        inventory_await(&identify->waiter);
    else
        on_inventory(&identify->waiter, &error);
}

static void on_inventory(struct inventory_waiter *waiter, const struct error *failure)
{
    struct exchange *exchange = &CONTAINER_OF(waiter, struct identify_request, waiter)->exchange;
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
        exchange_refuse(exchange, failure ? failure : &error);
    }
    end(exchange);
}

static void end(struct exchange *exchange)
{
    struct identify_request *identify = CONTAINER_OF(exchange, struct identify_request, exchange);

    inventory_withdraw(&identify->waiter);
    quotas_return(exchange->account, QUOTA_ADMIN_REQUESTS, 1);
    exchange_end(exchange);
    free(identify);
}
