/* The worker process. */
#pragma once

#include "daemon/worker/trials/lister.h"

/* Takes the arguments of proto/wire/worker_link.h. `families` ends with NULL. */
int worker_main(int argc, char **argv, const struct lister *const *listers);
