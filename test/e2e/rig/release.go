//go:build e2e

package rig

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Release is an installation of the chart. Its pods have no node, so they never run; Start runs the
// binary in their place.
type Release struct {
	// Binary is the program that Start runs. At first it is the inferscale on PATH.
	Binary string
	// Env has variables to set besides the chart's, which win.
	Env []string

	namespace *Namespace
	pod       podSpec
}

type podSpec struct {
	ServiceAccountName string
	Containers         []containerSpec
	Volumes            []volume
}

type containerSpec struct {
	Args      []string
	Env       []struct{ Name, Value string }
	Resources struct {
		Limits struct{ Memory resource.Quantity }
	}
	VolumeMounts   []struct{ Name, MountPath string }
	ReadinessProbe struct{ HTTPGet struct{ Path string } }
}

type volume struct {
	Name      string
	Secret    struct{ SecretName string }
	ConfigMap struct{ Name string }
}

// Install installs this checkout's chart into the namespace with real Helm. values is YAML.
func (n *Namespace) Install(values string) *Release {
	n.t.Helper()
	return n.InstallFrom("../..", values)
}

// InstallFrom is Install for the chart of another checkout.
func (n *Namespace) InstallFrom(checkout, values string) *Release {
	n.t.Helper()
	chart := filepath.Join(checkout, "deploy/helm/inferscale")
	file := filepath.Join(n.t.TempDir(), "values.yaml")
	Must(n.t, os.WriteFile(file, []byte(values), 0o600))
	_, err := n.cluster.Run("helm", "install", "inferscale", chart, "--namespace="+n.Name,
		"--values="+file, "--set=allowHosts={127.0.0.0/8}")
	Must(n.t, err)
	var deployment struct {
		Spec struct{ Template struct{ Spec podSpec } }
	}
	Must(n.t, n.Object("apps/v1", "Deployment", "inferscale").Decode(&deployment))
	return &Release{Binary: "inferscale", namespace: n, pod: deployment.Spec.Template.Spec}
}

// Token returns credentials of the release's ServiceAccount.
func (r *Release) Token() string { return r.namespace.Token(r.pod.ServiceAccountName) }

// MemoryLimit is the container's, in bytes. The rig does not enforce it.
func (r *Release) MemoryLimit() int64 { return r.pod.Containers[0].Resources.Limits.Memory.Value() }

// Scaler is a running inferscale.
type Scaler struct {
	*Process
	GRPC, HTTP string

	release   *Release
	env, args []string
}

// Start runs one replica with the Deployment's arguments and its ServiceAccount's token. Only the
// listen addresses and the paths of volumes differ, and it stands for no Lease. It reaches the API server
// at the given address.
func (r *Release) Start(apiServer string) *Scaler {
	r.namespace.t.Helper()
	return r.StartIn("", apiServer)
}

// StartIn is Start for a replica that takes part in the election, as one of the Deployment's pods.
func (r *Release) StartIn(pod, apiServer string) *Scaler {
	n := r.namespace
	n.t.Helper()
	s := &Scaler{GRPC: n.cluster.Address(), HTTP: n.cluster.Address(), release: r}
	root := n.t.TempDir()
	Must(n.t, writeFiles(root, map[string]string{"kubeconfig": n.cluster.kubeconfig(apiServer, r.Token())}))

	container := r.pod.Containers[0]
	paths := []string{"$(POD_NAME)", pod}
	for _, mount := range container.VolumeMounts {
		paths = append(paths, "="+mount.MountPath, "="+root+mount.MountPath)
		Must(n.t, writeFiles(root+mount.MountPath, r.volumeFiles(mount.Name)))
	}
	addresses := map[string]string{"--grpc-address": s.GRPC, "--http-address": s.HTTP}
	for _, arg := range container.Args {
		if flag, _, _ := strings.Cut(arg, "="); addresses[flag] != "" {
			arg = flag + "=" + addresses[flag]
		}
		if pod != "" || !strings.HasPrefix(arg, "--lease=") {
			s.args = append(s.args, strings.NewReplacer(paths...).Replace(arg))
		}
	}
	s.args = append(s.args, "--kubeconfig="+filepath.Join(root, "kubeconfig"))
	// The administrator's credentials must be out of its reach.
	s.env = append([]string{"KUBECONFIG="}, r.Env...)
	for _, variable := range container.Env {
		s.env = append(s.env, variable.Name+"="+variable.Value)
	}

	s.Restart()
	n.t.Cleanup(func() {
		s.Kill()
		if n.t.Failed() {
			n.t.Logf("inferscale at %s logged:\n%s", s.GRPC, tail(s.Log()))
		}
	})
	return s
}

func (r *Release) volumeFiles(name string) map[string]string {
	n := r.namespace
	var source struct{ Data map[string]string }
	for _, v := range r.pod.Volumes {
		switch {
		case v.Name != name:
		case v.ConfigMap.Name != "":
			Must(n.t, n.Object("v1", "ConfigMap", v.ConfigMap.Name).Decode(&source))
		case v.Secret.SecretName != "":
			Must(n.t, n.Object("v1", "Secret", v.Secret.SecretName).Decode(&source))
			for file, encoded := range source.Data {
				text, err := base64.StdEncoding.DecodeString(encoded)
				Must(n.t, err)
				source.Data[file] = string(text)
			}
		}
	}
	return source.Data
}

// Restart runs the replica again after Kill, and waits for the chart's readiness probe.
func (s *Scaler) Restart() {
	n := s.release.namespace
	n.t.Helper()
	_, port, _ := strings.Cut(s.GRPC, ":")
	process, err := n.cluster.start(n.Name+"-inferscale-"+port, s.env, s.release.Binary, s.args...)
	Must(n.t, err)
	s.Process = process
	Must(n.t, process.await(func() error {
		_, err := s.Get(s.release.pod.Containers[0].ReadinessProbe.HTTPGet.Path)
		return err
	}))
}

// Get reads a page of the HTTP port.
func (s *Scaler) Get(path string) (string, error) { return get("http://" + s.HTTP + path) }

func get(url string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("GET %s: %s", url, response.Status)
	}
	page, err := io.ReadAll(response.Body)
	return string(page), err
}
