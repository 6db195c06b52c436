#!/usr/bin/env bash
# Starts Kubernetes inside the node that seal.sh has made, and then runs its arguments. All settings
# that bear on timing, such as the HPA's period, are Kubernetes' defaults.
set -euo pipefail
config=/src/test/cluster/node
address=10.244.0.1
export KUBECONFIG=/work/kubeconfig

# start PROGRAM ARGUMENT... runs a program for as long as the node lives.
start() {
	setsid --fork "$@" >"/var/log/$1.log" 2>&1 </dev/null
}

# await COMMAND... repeats a command until it succeeds.
await() {
	local deadline=$((SECONDS + 180))
	until "$@" >/tmp/await.log 2>&1; do
		if ((SECONDS > deadline)); then
			echo "The node did not come up. '$*' still says: $(cat /tmp/await.log)" >&2
			exit 1
		fi
		sleep 1
	done
}

# One certificate serves the API server, and makes every component an administrator. Pods have their own
# ServiceAccounts, so roles do bind inferscale and KEDA.
make_credentials() {
	local new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2)
	"${new[@]}" -subj /CN=node-ca -keyout ca.key -out ca.crt
	"${new[@]}" -subj /CN=admin/O=system:masters -keyout admin.key -out admin.crt -CA ca.crt -CAkey ca.key \
		-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:$address,IP:10.96.0.1,DNS:kubernetes.default.svc
	kubectl config set-cluster node --server=https://$address:6443 --certificate-authority=ca.crt
	kubectl config set-credentials admin --client-certificate=admin.crt --client-key=admin.key
	kubectl config set-context node --cluster=node --user=admin
	kubectl config use-context node
}

# In a cgroup of their own, these programs compete with the pods as one, and cannot starve them.
mkdir /sys/fs/cgroup/cpu/system
echo $$ >/sys/fs/cgroup/cpu/system/cgroup.procs

mkdir /var/lib/cluster
cd /var/lib/cluster
make_credentials >/var/log/credentials.log 2>&1

start containerd --config=$config/containerd.toml
start etcd --data-dir=etcd --unsafe-no-fsync
start kube-apiserver --etcd-servers=http://localhost:2379 --advertise-address=$address \
	--service-cluster-ip-range=10.96.0.0/16 --authorization-mode=RBAC \
	--tls-cert-file=admin.crt --tls-private-key-file=admin.key --client-ca-file=ca.crt \
	--service-account-issuer=https://kubernetes.default.svc \
	--service-account-key-file=admin.crt --service-account-signing-key-file=admin.key \
	--kubelet-client-certificate=admin.crt --kubelet-client-key=admin.key --kubelet-preferred-address-types=InternalIP \
	--proxy-client-cert-file=admin.crt --proxy-client-key-file=admin.key --requestheader-client-ca-file=ca.crt \
	--requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group
await ctr version
ctr --namespace=k8s.io images import /work/images/localhost-pause-test.tar >/dev/null
await kubectl get --raw=/readyz

# The default folder for volume plugins is under /usr, which is read-only.
start kube-controller-manager --kubeconfig=$KUBECONFIG --secure-port=0 --leader-elect=false \
	--root-ca-file=ca.crt --service-account-private-key-file=admin.key --flex-volume-plugin-dir=/var/lib/volume-plugins
start kube-scheduler --kubeconfig=$KUBECONFIG --secure-port=0 --leader-elect=false
start kubelet --kubeconfig=$KUBECONFIG --config=$config/kubelet.yaml --node-ip=$address
await kubectl get node node
start kube-proxy --config=$config/kube-proxy.yaml
start coredns -conf=$config/Corefile
await kubectl wait --for=condition=Ready node/node
await kubectl get serviceaccount default

cd /src/test/cluster
exec "$@"
