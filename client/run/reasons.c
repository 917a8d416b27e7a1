#include "client/run/reasons.h"

struct news {
    Pretune__SteppedAside body;
    Pretune__ReasonCount reasons[REASON_COUNT];
    Pretune__ReasonCount *reason_list[REASON_COUNT];
    int64_t gained_us[GAIN_COUNT];
    Pretune__TimeGained gains[GAIN_COUNT];
    Pretune__TimeGained *gain_list[GAIN_COUNT];
    Pretune__Environment environment;
};

static void add_reasons(struct news *news, const struct run_counters *counters)
{
    news->body.reasons = news->reason_list;
    for (int reason = 0; reason < REASON_COUNT; reason++) {
        Pretune__ReasonCount *count = &news->reasons[reason];
        pretune__reason_count__init(count);
        count->reason = (char *)reason_name(reason);
        count->count = counters->reasons[reason] - counters->told[reason];
        if (count->count > 0)
            news->reason_list[news->body.n_reasons++] = count;
    }
}

static void add_gains(struct news *news, struct run_counters *counters)
{
    news->body.gains = news->gain_list;
    for (int i = 0; i < GAIN_COUNT; i++) {
        Pretune__TimeGained *gain = &news->gains[i];
        news->gained_us[i] = run_counters_gained_us(counters, i) - counters->told_gained_us[i];
        pretune__time_gained__init(gain);
        gain->type = i == GAIN_OF_LAUNCH ? "" : (char *)problem_types[i].name;
        gain->gained_ms = (double)news->gained_us[i] / 1e3;
        if (news->gained_us[i] != 0)
            news->gain_list[news->body.n_gains++] = gain;
    }
    pretune__environment__init(&news->environment);
    news->environment.gpu = counters->gpu;
    news->environment.cudnn_id = counters->cudnn_id;
    news->environment.cublaslt_id = counters->cublaslt_id;
    news->body.environment = counters->ranks ? &news->environment : NULL;
}

bool reasons_tell(struct run_counters *counters, pretune_client *daemon, struct error *error)
{
    struct news news = {.body = PRETUNE__STEPPED_ASIDE__INIT};
    Pretune__Request request = PRETUNE__REQUEST__INIT;

    add_reasons(&news, counters);
    add_gains(&news, counters);
    request.body_case = PRETUNE__REQUEST__BODY_STEPPED_ASIDE;
    request.stepped_aside = &news.body;
    if (news.body.n_reasons + news.body.n_gains > 0 && !client_tell(daemon, &request, error))
        return false;
    for (int reason = 0; reason < REASON_COUNT; reason++)
        counters->told[reason] += news.reasons[reason].count;
    for (int i = 0; i < GAIN_COUNT; i++)
        counters->told_gained_us[i] += news.gained_us[i];
    return true;
}
