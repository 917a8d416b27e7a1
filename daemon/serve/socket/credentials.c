#include "daemon/serve/socket/credentials.h"

#include <unistd.h>

#include "daemon/settings/settings.h"
#include "proto/base/memory.h"

static int descriptor_of(const struct channel *channel)
{
    uv_os_fd_t fd = -1;

    uv_fileno((const uv_handle_t *)&channel->pipe, &fd);
    return fd;
}

bool credentials_read(const struct channel *channel, struct ucred *peer)
{
    return getsockopt(descriptor_of(channel), SOL_SOCKET, SO_PEERCRED, peer,
                      &(socklen_t){sizeof *peer}) == 0;
}

static bool has_other_group(int fd, gid_t wanted)
{
    socklen_t bytes = 0;
    bool found = false;

    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &bytes);
    gid_t *groups = NEW_ARRAY(gid_t, bytes / sizeof(gid_t));
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &bytes) == 0)
        for (size_t i = 0; i < bytes / sizeof *groups; i++)
            found |= groups[i] == wanted;
    free(groups);
    return found;
}

bool credentials_are_admin(const struct channel *channel, const char *what, struct error *error)
{
    const struct setting_values *group = settings_values(&settings, setting_find("admin-group"));
    struct ucred peer;

    if (!credentials_read(channel, &peer))
        return fail(error, STATUS_DENIED, "cannot tell who asks for %s: %m", what);
    if (peer.uid == 0 || peer.uid == geteuid())
        return true;
    if (group->count == 0)
        return fail(error, STATUS_DENIED,
                    "%s is only for root and the daemon's own user, since it has no admin-group",
                    what);
    gid_t gid = (gid_t)group->items->number;
    return peer.gid == gid || has_other_group(descriptor_of(channel), gid) ||
           fail(error, STATUS_DENIED, "%s is only for root, the daemon's own user and the group %s",
                what, group->items->text);
}
