/* These are the mutexes of the preload's process-wide data. They are in one table so that a fork
 * can wait for all of them, and the child finds none held. No thread takes one while it holds
 * another. */
#pragma once

enum mutex {
    MUTEX_PREFETCH,      /* the prefetched plans and their devices */
    MUTEX_HOST_GPU,      /* the driver's functions and the devices' facts */
    MUTEX_LOCK_FILE,     /* the process's view of the run's choices */
    MUTEX_SHADOWS,       /* the table of shadows, but not what is in a shadow */
    MUTEX_LT_QUERIES,    /* what recent cuBLASLt descriptors have held */
    MUTEX_MATMULS,       /* the answers to cuBLASLt queries */
    MUTEX_PRODUCTS,      /* the table of launched products */
    MUTEX_WORKSPACES,    /* the workspaces of cuBLAS's handles */
    MUTEX_SCRATCH,       /* the scratch of every context */
    MUTEX_DIGESTS,       /* the daemons' digests */
    MUTEX_RESULT_PLANS,  /* the plans of the candidates in any heuristics result */
    MUTEX_KEPT_QUERIES,  /* the kept queries that are not in use, and the queries seen once */
    MUTEX_LAYERS,        /* what cuDNN has suggested for depthwise layers */
    MUTEX_KERNEL_CACHES, /* which kernel cache is for which layer */
    MUTEX_ATTENTION,     /* the history of PyTorch's attention calls */
    MUTEX_COUNT
};

void mutexes_lock(enum mutex mutex);
void mutexes_unlock(enum mutex mutex);
