#!/usr/bin/env bash
# Installs, upgrades, removes and purges the two packages in $scratch. run.sh starts it in a mount
# namespace, where overlays keep all of that from the real system.
. tests/install/common.sh
trap stop_daemon EXIT
unset PRETUNE_SOCKET PRETUNE_CONFIG
PATH=/usr/sbin:/usr/bin:/sbin:/bin
config=/etc/pretune/pretune.conf
db=/var/lib/pretune/cache.db
as_service=(setpriv --reuid pretune --regid pretune --init-groups)
problem=(transpose x=8x8 'perm=1,0')

[[ $(readlink /proc/self/ns/mnt) != $(readlink "/proc/$PPID/ns/mnt") ]] || fail 'run.sh starts this'
if [[ -e $config || -e $db ]] || ! command -v systemd-sysusers >/dev/null; then
    echo 'skipped: installing the package needs systemd-sysusers, and a system without pretune'
    exit
fi
mkdir "$scratch/layers"
mount -t tmpfs tmpfs "$scratch/layers"
mount -t tmpfs tmpfs /run
for folder in /etc /usr /var; do
    layer=$scratch/layers$folder
    mkdir "$layer" "$layer.work"
    if ! mount -t overlay -o "lowerdir=$folder,upperdir=$layer,workdir=$layer.work" overlay "$folder"; then
        echo 'skipped: installing the package needs overlay mounts'
        exit
    fi
done

step installing the package
same "$(dpkg -c "$scratch"/*-1_*.deb | grep -Ei 'lib(cud|cublas|nv)')" ''
says libuv1 dpkg -f "$scratch"/*-1_*.deb Depends
says 'Setting up pretune' dpkg -i "$scratch"/*-1_*.deb
says /var/lib/pretune getent passwd pretune
says /usr/lib/libpretune.so.1 realpath "$(ldconfig -p | awk '$1 == "libpretune.so.1" { print $NF }')"
[[ -L /etc/systemd/system/sockets.target.wants/pretune.socket ]] || fail 'the socket is not enabled'

# As the units would. The service's account may be unable to reach the libraries where they are.
install -d -o pretune -g pretune /run/pretune /var/lib/pretune /run/libs
mount --rbind "$libs/../.." /run/libs
printf '%s\n' "libs = /run/libs/$(realpath --relative-to "$libs/../.." "$libs")" \
    'device-profile = /usr/share/pretune/devices/h100.json' >>"$config"
edited=$(<"$config")
start_daemon "${as_service[@]}" pretuned
says '"cached": false' pretune tune --json "${problem[@]}"
says "$db is sound" pretune doctor
stop_daemon

step upgrading it
rm /etc/systemd/system/sockets.target.wants/pretune.socket
says 'Setting up pretune' dpkg -i "$scratch"/*-2_*.deb
same "$(<"$config")" "$edited"
[[ ! -L /etc/systemd/system/sockets.target.wants/pretune.socket ]] || fail 'it is enabled again'
start_daemon "${as_service[@]}" pretuned
says '"cached": true' pretune get --json "${problem[@]}"
stop_daemon

step removing and purging it
says Removing dpkg -r pretune
[[ ! -e /usr/bin/pretuned && -s $db && -s $config ]] || fail 'remove took too little or too much'
says Purging dpkg -P pretune
[[ ! -e $db && ! -e $config ]] || fail 'purge left the database or the config'
