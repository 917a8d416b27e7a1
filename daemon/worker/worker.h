/* The worker process. */
#ifndef WORKER_WORKER_H
#define WORKER_WORKER_H

#include "daemon/worker/family.h"

/* Takes the arguments of daemon/worker_link.h. `families` ends with NULL. */
int worker_main(int argc, char **argv, const struct family *const *families);

#endif
