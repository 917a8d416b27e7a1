#include "daemon/serve/requests/action/action.h"

#include <stdlib.h>

#include "daemon/serve/requests/answer.h"
#include "proto/wire/message.h"

static void end(struct action *action)
{
    if (action->slot)
        index_release(action->slot);
    key_free(&action->key);
    message_free(action->chosen);
    message_free(action->found);
    message_free(action->subject);
    exchange_end(&action->exchange);
    quotas_return(action->exchange.account, QUOTA_ACTIONS, 1);
    free(action);
}

void action_respond(struct action *action, Pretune__Response *response)
{
    exchange_respond(&action->exchange, response);
    end(action);
}

void action_refuse(struct action *action, const struct error *error)
{
    exchange_refuse(&action->exchange, error);
    end(action);
}

void action_answer(struct action *action, const Pretune__Entry *entry)
{
    struct addressee to = {&action->exchange, .query = action->asked->query};

    answer_from_entry(&to, entry, &action->requirements.constraints, "", false);
    end(action);
}

void action_run(struct action *action, const struct requirements *requirements, job_done *done)
{
    struct error error;

    if (!target_can_tune(&action->target, &error)) {
        action_refuse(action, &error);
        return;
    }
    scheduler_request(action->slot, target_placement(&action->target, action->asked->query),
                      requirements, PRIORITY_BLOCKED, done, action);
}

void action_list_engines(struct action *action, job_done *done)
{
    struct requirements requirements = action->requirements;

    /* With the least effort the job runs at the entry's own, whose ranking orders the engines. */
    requirements.effort = EFFORT_HEURISTIC;
    requirements.lists_engines = true;
    action_run(action, &requirements, done);
}
