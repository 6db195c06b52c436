#!/usr/bin/env bash
# The node's first process. It gives the node a root and a network of its own, and hands over to boot.sh.
# It takes the arguments of run.sh.
set -euo pipefail
if [ $$ != 1 ]; then
	echo "This changes mounts and routes, so only run.sh may start it, in new namespaces." >&2
	exit 1
fi
checkout=$(realpath "$(dirname "$0")/../../..")
cache=$1
work=$2
shift 2
PATH=/usr/sbin:/usr/bin

# share FOLDER PLACE shows one of the machine's folders to the node, read-only.
share() {
	mkdir -p "$2"
	mount --bind "$1" "$2"
	mount -o remount,bind,ro "$2"
}

# mount_new TYPE PLACE OPTIONS
mount_new() {
	mkdir -p "$2"
	mount -t "$1" -o "$3" "$1" "$2"
}

make_folders() {
	share /usr usr
	share "$cache" programs
	share "$checkout" src
	ln -s usr/{bin,sbin,lib,lib64} .
	mkdir -p root var/{lib,log} work "$work/logs"
	mount --bind "$work" work
	mount --bind "$work/logs" var/log
	install -d -m 1777 tmp
	mount_new tmpfs run mode=755
	ln -s ../run var/run
}

make_etc() {
	mkdir -p etc/ssl
	cp -a /etc/{alternatives,ld.so.cache,os-release} etc/
	cp /etc/ssl/openssl.cnf etc/ssl/
	echo root:x:0:0::/root:/bin/bash >etc/passwd
	echo root:x:0: >etc/group
	echo 127.0.0.1 localhost >etc/hosts
	touch etc/resolv.conf
	openssl rand -hex 16 >etc/machine-id
}

make_dev() {
	mount_new tmpfs dev mode=755
	for device in full null random tty urandom zero; do
		touch dev/$device
		mount --bind /dev/$device dev/$device
	done
	mount_new devpts dev/pts newinstance,ptmxmode=666
	mount_new tmpfs dev/shm mode=1777
	ln -s pts/ptmx dev/ptmx
	ln -s /proc/self/fd dev/fd
}

# Of the kernel's settings, the node may write only those of its own network and its own cgroups.
make_kernel_folders() {
	mount_new proc proc rw
	mount --bind proc/sys proc/sys
	mount --bind proc/sys/net proc/sys/net
	mount -o remount,bind,ro proc/sys
	mount_new sysfs sys ro
	mount_new tmpfs sys/fs/cgroup mode=755
	for controller in $CONTROLLERS; do
		mount_new cgroup "sys/fs/cgroup/$controller" "$controller"
	done
}

# Pods are on a bridge that leads nowhere. With no default route, Services need one of their own.
make_network() {
	hostname node
	ip link set lo up
	ip link add pods type bridge
	ip address add 10.244.0.1/24 dev pods
	ip link set pods up
	ip route add 10.96.0.0/16 dev pods
	echo 1 >/proc/sys/net/ipv4/ip_forward
}

mkdir "$work/root"
mount --bind "$work/root" "$work/root"
cd "$work/root"
make_folders
make_etc
make_dev
make_kernel_folders

mkdir machine
pivot_root . machine
cd /
umount --lazy /machine
# The kubelet needs shared mounts. They were made private first, so none reaches the machine.
mount --make-rshared /
make_network

# catatonit reaps what containers leave behind.
exec env -i HOME=/root \
	PATH=/work/bin:/programs/conda/bin:/programs/coredns/bin:/programs/containerd/usr/bin:$PATH \
	catatonit -- /src/test/cluster/node/boot.sh "$@"
