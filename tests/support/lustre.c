/* Preloaded, it puts every file on Lustre. */
#include <sys/vfs.h>

int statfs(const char *file, struct statfs *buf)
{
    (void)file;
    *buf = (struct statfs){.f_type = 0x0bd00bd0};
    return 0;
}
