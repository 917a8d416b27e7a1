#include "daemon/worker/worker.h"

int main(int argc, char **argv)
{
    static const struct family *const families[] = {BUILT_IN_FAMILIES, NULL};

    return worker_main(argc, argv, families);
}
