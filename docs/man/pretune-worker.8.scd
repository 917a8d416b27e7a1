pretune-worker(8)

# NAME

pretune-worker - time and verify GPU kernels for pretuned

# DESCRIPTION

*pretuned*(8) starts *pretune-worker* when there is something to tune, and ends it when it is idle. It is
not run by hand.

A worker loads the driver, cuDNN and cuBLASLt, and holds a context on one GPU. If a candidate crashes or
hangs it, the daemon starts another and the job goes on.

# SEE ALSO

*pretune*(1), *pretuned*(8)
