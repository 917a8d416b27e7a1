#include "client/cli/daemon/daemon_control.h"

Pretune__Response *daemon_control_status(pretune_client *client, bool finds_gpus,
                                         struct error *error)
{
    Pretune__StatusRequest body = PRETUNE__STATUS_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    body.find_gpus = finds_gpus;
    request.body_case = PRETUNE__REQUEST__BODY_STATUS;
    request.status = &body;
    return client_call(client, &request, PRETUNE__RESPONSE__BODY_DAEMON, error);
}

Pretune__Response *daemon_control_stop(pretune_client *client, struct error *error)
{
    Pretune__StopRequest body = PRETUNE__STOP_REQUEST__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    request.body_case = PRETUNE__REQUEST__BODY_STOP;
    request.stop = &body;
    return client_call(client, &request, PRETUNE__RESPONSE__BODY_DAEMON, error);
}
