#include "client/run/reasons.h"

bool reasons_tell(struct tally *tally, pretune_client *daemon, struct error *error)
{
    Pretune__ReasonCount counts[REASON_COUNT];
    Pretune__ReasonCount *list[REASON_COUNT];
    Pretune__SteppedAside body = PRETUNE__STEPPED_ASIDE__INIT;
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    body.reasons = list;
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        pretune__reason_count__init(&counts[reason]);
        counts[reason].reason = (char *)reason_name(reason);
        counts[reason].count = tally->reasons[reason] - tally->told[reason];
        if (counts[reason].count > 0)
            list[body.n_reasons++] = &counts[reason];
    }
    request.body_case = PRETUNE__REQUEST__BODY_STEPPED_ASIDE;
    request.stepped_aside = &body;
    if (body.n_reasons > 0 && !client_tell(daemon, &request, error))
        return false;
    for (int reason = 0; reason < REASON_COUNT; reason++)
        tally->told[reason] += counts[reason].count;
    return true;
}
