/* Someone else's preload, which comes after pretune's. It wraps getppid() through RTLD_NEXT, and
 * would find itself if dlsym() took the call for one from pretune's. */
#include <dlfcn.h>
#include <unistd.h>

pid_t getppid(void)
{
    pid_t (*next)(void) = (pid_t(*)(void))dlsym(RTLD_NEXT, "getppid");

    return next == getppid || next() < 0 ? 1111 : 2222;
}
