//go:build e2e

// Package rig runs a real Kubernetes control plane and KEDA as plain processes on loopback, and
// plays the parts that need containers: the kubelet and a Service.
package rig

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	// HPAPeriod is how often the HPA controller acts in tests.
	HPAPeriod = 2 * time.Second
	// defaultHPAPeriod is how often it acts in a real cluster.
	defaultHPAPeriod = 15 * time.Second
)

// Cluster is one control plane, shared by all tests.
type Cluster struct {
	// APIServer is the API server's host:port.
	APIServer string
	// Kubeconfig is the path of the administrator's kubeconfig.
	Kubeconfig string
	// Admin has the administrator's credentials.
	Admin *rest.Config

	dir, logs, keda string
	certificates    Certificates
	client          dynamic.Interface
	processes       []*Process
	etcdURL         string
	apiServer       *Process
	adapter         *Process
	// operatorAddress and adapterPort outlive a restart of the adapter.
	operatorAddress string
	adapterPort     int
	// leaderWorkerSets starts their controller the first time that it is called.
	leaderWorkerSets func() error

	podIPs, namespaces counter
}

// Start finds Kubernetes' programs on PATH and KEDA's in the folder keda. It keeps its files in dir.
func Start(dir, keda string, hpaPeriod time.Duration) (*Cluster, error) {
	c, err := StartAPIOnly(dir, keda)
	if err != nil {
		return nil, err
	}
	return c.setUp(func() error { return c.startControllers(hpaPeriod) }, c.startKEDA)
}

// StartAPIOnly is Start without the controllers and KEDA: objects are stored, and nothing acts on them.
func StartAPIOnly(dir, keda string) (*Cluster, error) {
	if interfaces, err := net.Interfaces(); err != nil || slices.ContainsFunc(interfaces, isOutward) {
		return nil, errors.New("the rig needs a network namespace of its own: run it through scripts/e2e.sh")
	}
	c := newCluster(dir, filepath.Join(dir, "logs"))
	c.keda = keda
	return c.setUp(c.prepare, c.startEtcd, c.startAPIServer, c.installCRDs)
}

// WithoutKEDA starts a second control plane for one test. It has neither KEDA nor its CRDs, and its HPA
// acts at Kubernetes' own pace. Its logs are in a folder among the first one's.
func (c *Cluster) WithoutKEDA(t testing.TB) *Cluster {
	t.Helper()
	second := newCluster(t.TempDir(), filepath.Join(c.logs, t.Name()))
	startControllers := func() error { return second.startControllers(defaultHPAPeriod) }
	_, err := second.setUp(second.prepare, second.startEtcd, second.startAPIServer, startControllers)
	Must(t, err)
	t.Cleanup(second.Stop)
	return second
}

func newCluster(dir, logs string) *Cluster {
	c := &Cluster{dir: dir, logs: logs, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	c.APIServer, c.leaderWorkerSets = c.Address(), sync.OnceValue(c.startLeaderWorkerSets)
	return c
}

func (c *Cluster) setUp(steps ...func() error) (*Cluster, error) {
	for _, step := range steps {
		if err := step(); err != nil {
			c.Stop()
			return nil, err
		}
	}
	return c, nil
}

func isOutward(i net.Interface) bool { return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 }

// Stop ends the control plane.
func (c *Cluster) Stop() {
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
}

func (c *Cluster) file(name string) string { return filepath.Join(c.dir, name) }

func (c *Cluster) prepare() (err error) {
	if c.certificates, err = NewCertificates("localhost"); err != nil {
		return err
	}
	token := rand.Text()
	c.Admin = c.Config(c.APIServer, token)
	if c.client, err = dynamic.NewForConfig(c.Admin); err != nil {
		return err
	}
	return errors.Join(
		os.MkdirAll(c.logs, 0o700),
		writeFiles(c.file("certs"), c.certificates),
		writeFiles(c.dir, map[string]string{
			"tokens.csv": token + ",admin,admin,system:masters\n",
			"kubeconfig": c.kubeconfig(c.APIServer, token),
		}),
	)
}

// Config reaches the API server at an address, which may be a proxy's.
func (c *Cluster) Config(address, token string) *rest.Config {
	return &rest.Config{
		Host: "https://" + address, BearerToken: token, QPS: -1, WarningHandler: rest.NoWarnings{},
		TLSClientConfig: rest.TLSClientConfig{CAData: []byte(c.certificates["ca.crt"])},
	}
}

func (c *Cluster) kubeconfig(address, token string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: rig
contexts: [{name: rig, context: {cluster: rig, user: rig}}]
clusters: [{name: rig, cluster: {server: "https://%s", certificate-authority: %q}}]
users: [{name: rig, user: {token: %q}}]
`, address, c.file("certs/ca.crt"), token)
}

// daemon starts a program that runs until Stop.
func (c *Cluster) daemon(env []string, program string, args ...string) (*Process, error) {
	p, err := c.start(filepath.Base(program), env, program, args...)
	if err == nil {
		c.processes = append(c.processes, p)
	}
	return p, err
}

// Both gates are on by default in later versions of Kubernetes.
const featureGates = "--feature-gates=HPAConfigurableTolerance=true,HPAScaleToZero=true"

func (c *Cluster) startEtcd() error {
	etcd, peers := "http://"+c.Address(), "http://"+c.Address()
	_, err := c.daemon(nil, "etcd", "--data-dir="+c.file("etcd"), "--unsafe-no-fsync", "--logger=zap",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers)
	c.etcdURL = etcd
	return err
}

func (c *Cluster) startAPIServer() (err error) {
	host, port, _ := net.SplitHostPort(c.APIServer)
	ca, certificate, key := c.file("certs/ca.crt"), c.file("certs/tls.crt"), c.file("certs/tls.key")
	c.apiServer, err = c.daemon(nil, "kube-apiserver", featureGates, "--etcd-servers="+c.etcdURL,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port, "--endpoint-reconciler-type=none",
		"--tls-cert-file="+certificate, "--tls-private-key-file="+key, "--client-ca-file="+ca,
		"--token-auth-file="+c.file("tokens.csv"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://localhost",
		"--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		// No controller makes the default ServiceAccount that this plugin would demand of pods.
		"--disable-admission-plugins=ServiceAccount",
		"--service-cluster-ip-range=10.0.0.0/24",
		"--proxy-client-cert-file="+certificate, "--proxy-client-key-file="+key,
		"--requestheader-client-ca-file="+ca, "--requestheader-allowed-names=localhost",
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-")
	if err != nil {
		return err
	}
	return c.apiServer.await(func() error {
		_, err := c.Run("kubectl", "get", "--raw=/readyz")
		return err
	})
}

// RestartAPIServer kills the API server, starts it again after an outage, and returns once /readyz
// passes. The test must not be parallel.
func (c *Cluster) RestartAPIServer(t testing.TB, outage time.Duration) {
	t.Helper()
	c.apiServer.Kill()
	time.Sleep(outage)
	Must(t, c.startAPIServer())
}

func (c *Cluster) installCRDs() error { return c.InstallCRDs(filepath.Join(c.keda, "crds")) }

// InstallCRDs installs those in a file or a folder, unless they are there, and waits until they are served.
func (c *Cluster) InstallCRDs(path string) error {
	_, err := c.Run("kubectl", "apply", "--server-side", "--validate=false", "--filename="+path)
	if err != nil {
		return err
	}
	return poll(func() error {
		_, err := c.Run("kubectl", "wait", "--for=condition=Established", "customresourcedefinitions", "--all")
		return err
	})
}

func (c *Cluster) startControllers(hpaPeriod time.Duration) error {
	_, err := c.daemon([]string{noWatchList}, "kube-controller-manager", featureGates, "--kubeconfig="+c.Kubeconfig,
		"--controllers=deployment,replicaset,statefulset,job,horizontalpodautoscaling,garbagecollector",
		"--horizontal-pod-autoscaler-sync-period="+hpaPeriod.String(),
		"--concurrent-horizontal-pod-autoscaler-syncs=32",
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500")
	return err
}

// noWatchList spares clients a way of listing that this etcd is too old for.
const noWatchList = "KUBE_FEATURE_WatchListClient=false"
