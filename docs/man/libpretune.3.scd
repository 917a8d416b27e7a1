libpretune(3)

# NAME

libpretune - ask pretuned for the fastest GPU algorithm, and run it

# SYNOPSIS

```
#include <pretune.h>        pkg-config --cflags --libs pretune
#include <pretune-gpu.h>    pkg-config --cflags --libs pretune-gpu
```

# DESCRIPTION

libpretune asks the daemon. It needs no CUDA, and never exits or prints. libpretune-gpu turns an answer into
something that runs, and loads the driver, cuDNN and cuBLASLt when it is opened. The headers give each
function's contract.

A call that fails returns a status, and *pretune_error*() or *pretune_gpu_error*() says why. Threads may
share a client. Option structs start with their size and returned structs grow at the end, so a program
keeps working with later releases.

# EXAMPLE

```
#include <err.h>
#include <pretune.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    pretune_client *client;
    pretune_answer *answer;

    if (pretune_client_open(NULL, &client) != PRETUNE_OK ||
        pretune_ask(client, argv[1], NULL, &answer) != PRETUNE_OK)
        errx(1, "%s", pretune_error());
    puts(answer->candidates[0]->algo);
    pretune_answer_free(answer);
    pretune_client_close(client);
}
```

# SEE ALSO

*pretune*(1), *pretuned*(8), and examples/conv.c in share/doc/pretune under the installation's prefix.
