/* This is pretune-worker, with the listers of all families. The tests build other workers around
 * worker_main(). */
#include "daemon/worker/worker.h"

int main(int argc, char **argv)
{
    static const struct lister *const listers[] = {ALL_LISTERS NULL};

    return worker_main(argc, argv, listers);
}
