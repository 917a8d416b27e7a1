#include "client/run/run_statistics.h"

struct unsent {
    Pretune__SteppedAside body;
    Pretune__ReasonCount reasons[REASON_COUNT];
    Pretune__ReasonCount *reason_list[REASON_COUNT];
    int64_t gained_us[GAIN_COUNT];
    Pretune__TimeGained gains[GAIN_COUNT];
    Pretune__TimeGained *gain_list[GAIN_COUNT];
    Pretune__Environment environment;
};

static void add_reasons(struct unsent *unsent, const struct run_counters *counters)
{
    unsent->body.reasons = unsent->reason_list;
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        Pretune__ReasonCount *count = &unsent->reasons[reason];
        pretune__reason_count__init(count);
        count->reason = (char *)reason_name(reason);
        count->count = counters->reasons[reason] - counters->sent[reason];
        if (count->count > 0)
            unsent->reason_list[unsent->body.n_reasons++] = count;
    }
}

static void add_gains(struct unsent *unsent, struct run_counters *counters)
{
    unsent->body.gains = unsent->gain_list;
    for (int i = 0; i < GAIN_COUNT; i++) {
        Pretune__TimeGained *gain = &unsent->gains[i];
        unsent->gained_us[i] = run_counters_gained_us(counters, i) - counters->sent_gained_us[i];
        pretune__time_gained__init(gain);
        gain->type = i == GAIN_OF_LAUNCH ? "" : (char *)problem_types[i].name;
        gain->gained_ms = (double)unsent->gained_us[i] / 1e3;
        if (unsent->gained_us[i] != 0)
            unsent->gain_list[unsent->body.n_gains++] = gain;
    }
    pretune__environment__init(&unsent->environment);
    unsent->environment.gpu = counters->gpu;
    unsent->environment.cudnn_id = counters->cudnn_id;
    unsent->environment.cublaslt_id = counters->cublaslt_id;
    unsent->body.environment = counters->ranks ? &unsent->environment : NULL;
}

bool run_statistics_send(struct run_counters *counters, pretune_client *daemon, struct error *error)
{
    struct unsent unsent = {.body = PRETUNE__STEPPED_ASIDE__INIT};
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    add_reasons(&unsent, counters);
    add_gains(&unsent, counters);
    request.body_case = PRETUNE__REQUEST__BODY_STEPPED_ASIDE;
    request.stepped_aside = &unsent.body;
    if (unsent.body.n_reasons + unsent.body.n_gains > 0 && !client_notify(daemon, &request, error))
        return false;
    for (int reason = 0; reason < REASON_COUNT; reason++)
        counters->sent[reason] += unsent.reasons[reason].count;
    for (int i = 0; i < GAIN_COUNT; i++)
        counters->sent_gained_us[i] += unsent.gained_us[i];
    return true;
}
