package helm_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/inferscale/inferscale/internal/check"
	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/server"
)

const everything = `
allowHosts: [10.0.0.0/8, "*.svc"]
maxTriggers: 1000000
maxTriggersPerNamespace: 50
image: {repository: example.com/inferscale, tag: 20240101}
tls: {certManager: {issuerRef: {name: private}}}
networkPolicy: {httpFrom: [{namespaceSelector: {matchLabels: {team: monitoring}}}]}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
workloads: [{namespace: team, name: worker}]
podLabels: {app.kubernetes.io/name: other, team: platform}
gpuAgent: {enabled: true}
`

// helm runs Helm with the values, and with a stand-in for the cluster in case it asks for one.
func helm(t *testing.T, values string, args ...string) (string, error) {
	t.Helper()
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"major": "1", "minor": "34", "gitVersion": "v1.34.0"}`)
	}))
	defer cluster.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	config := fmt.Sprintf("{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}]}", cluster.URL)
	if err := os.WriteFile(kubeconfig, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	// Reading the chart makes go test run again when it changes.
	if err := os.CopyFS(filepath.Join(filepath.Dir(kubeconfig), "chart"), os.DirFS("inferscale")); err != nil {
		t.Fatal(err)
	}
	args = append(args, "./chart", "--namespace=inferscale", "--values=-", "--kubeconfig="+kubeconfig)
	cmd := exec.CommandContext(t.Context(), testkit.Program(t, "helm"), args...)
	cmd.Dir, cmd.Stdin = filepath.Dir(kubeconfig), strings.NewReader(values)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// release holds rendered objects.
type release struct {
	t       *testing.T
	objects []any
}

func render(t *testing.T, values string, flags ...string) release {
	t.Helper()
	output, err := helm(t, values, append([]string{"template", "inferscale"}, flags...)...)
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	r := release{t: t}
	for document := range strings.SplitSeq(output, "\n---\n") {
		var object any
		if err := yaml.UnmarshalStrict([]byte(document), &object); err != nil {
			t.Fatalf("%v in:\n%s", err, document)
		}
		r.objects = append(r.objects, object)
	}
	return r
}

// query evaluates a kubectl JSONPath over all objects of a kind.
func (r release) query(kind, path string) string {
	r.t.Helper()
	query := jsonpath.New(kind).AllowMissingKeys(true)
	var text strings.Builder
	if err := query.Parse(fmt.Sprintf("{[?(@.kind==%q)]%s}", kind, path)); err != nil {
		r.t.Fatal(err)
	}
	if err := query.Execute(&text, r.objects); err != nil {
		r.t.Fatal(err)
	}
	return text.String()
}

func (r release) want(kind, path, want string) {
	r.t.Helper()
	if diff := cmp.Diff(want, r.query(kind, path)); diff != "" {
		r.t.Errorf("%s%s (-want +got):\n%s", kind, path, diff)
	}
}

const (
	pod       = ".spec.template.spec"
	container = pod + ".containers[0]"
	baseArgs  = "serve --grpc-address=:6000 --http-address=:8080 --sample-interval=1s --log-level=info --shutdown-delay=5s"
	leaseArgs = " --state-namespace=inferscale --state-name=inferscale-state" +
		" --lease=inferscale/inferscale --pod-name=$(POD_NAME) --leader-label=app.kubernetes.io/managed-by=Helm"
	tlsArgs = " --tls-cert=/etc/inferscale/tls/tls.crt --tls-key=/etc/inferscale/tls/tls.key"
)

func TestLint(t *testing.T) {
	for _, values := range []string{"", everything} {
		if output, err := helm(t, values, "lint", "--strict"); err != nil {
			t.Errorf("%v: %s", err, output)
		}
	}
}

func TestDefaults(t *testing.T) {
	r := render(t, "")
	r.want("Deployment", ".spec.replicas", "2")
	r.want("Deployment", container+".args[*]", baseArgs+leaseArgs)
	r.want("Deployment", container+"..httpGet.port", "http http")
	r.want("Deployment", pod+".enableServiceLinks", "false")
	r.want("Deployment", pod+".securityContext['runAsNonRoot','seccompProfile']", `true {"type":"RuntimeDefault"}`)
	r.want("Deployment", container+".securityContext",
		`{"allowPrivilegeEscalation":false,"capabilities":{"drop":["ALL"]},"readOnlyRootFilesystem":true}`)
	r.want("Service", ".metadata['name','namespace']", "inferscale inferscale")
	r.want("Service", ".spec['type','clusterIP']", "ClusterIP")
	r.want("Service", ".spec.sessionAffinity", "ClientIP")
	r.want("PodDisruptionBudget", ".spec.maxUnavailable", "1")
	r.want("ClusterRole", ".rules[*].verbs[*]", "list watch get list watch patch patch get create patch")
	r.want("ClusterRoleBinding", ".subjects[0].name", r.query("Deployment", pod+".serviceAccountName"))
	// The HTTP port has no rule, so nothing reaches it.
	r.want("NetworkPolicy", ".spec.ingress[*].ports[*].port", "6000")
	r.want("NetworkPolicy", ".spec.ingress[*].from", `[{"namespaceSelector":{"matchLabels":{"kubernetes.io/metadata.name":"keda"}},`+
		`"podSelector":{"matchLabels":{"app":"keda-operator"}}}]`)
	if len(r.objects) != 11 {
		t.Errorf("got %d objects, want 11", len(r.objects))
	}
}

func TestDefaultMemoryLimitFitsDefaultMaxTriggers(t *testing.T) {
	// The rule of thumb in docs/start/install.md.
	const bytesPerThousandTriggers = 100 << 20
	r := render(t, "")
	if args := r.query("Deployment", container+".args[*]"); strings.Contains(args, "--max-triggers") {
		t.Fatalf("the chart no longer leaves the limit to the server: %s", args)
	}
	triggers := server.Defaults().MaxTriggers
	needed := int64(triggers) * bytesPerThousandTriggers / 1000
	limit := resource.MustParse(r.query("Deployment", container+".resources.limits.memory"))
	if limit.Value() < needed {
		t.Errorf("%d triggers need %d MiB, but the limit is %s", triggers, needed>>20, &limit)
	}
}

func TestEveryOption(t *testing.T) {
	r := render(t, everything)
	r.want("Deployment", container+".args[*]", baseArgs+leaseArgs+" --allow-hosts=10.0.0.0/8,*.svc --max-triggers=1000000 --max-triggers-per-namespace=50"+
		tlsArgs+" --tls-client-ca=/etc/inferscale/tls/ca.crt --workloads=/etc/inferscale/workloads/workloads.yaml")
	r.want("Deployment", container+".image", "example.com/inferscale:20240101")
	r.want("Deployment", container+".volumeMounts[*].mountPath", "/etc/inferscale/tls /etc/inferscale/workloads")
	r.want("Deployment", `.spec.template.metadata.labels['team','app\.kubernetes\.io/name']`, "platform inferscale")
	r.want("Certificate", ".spec.secretName", r.query("Deployment", pod+".volumes[0].secret.secretName"))
	r.want("Certificate", ".spec.dnsNames[0]", "inferscale.inferscale.svc")
	r.want("Deployment", container+".env[0].value", "inferscale.inferscale.svc")
	r.want("ConfigMap", `.data.workloads\.yaml`, "workloads:\n- name: worker\n  namespace: team\n")
	r.want("ServiceMonitor", ".spec.endpoints[0]['port','honorLabels']", "http true")
	r.want("NetworkPolicy", ".spec.ingress[*].ports[*].port", "9400 6000 8080")
	r.want("Service", ".spec.clusterIP", "None")
	r.want("DaemonSet", container+".securityContext.capabilities", `{"drop":["ALL"]}`)
	// KEDA must never be sent to an agent.
	const name = `.app\.kubernetes\.io/name`
	r.want("Service", ".spec.selector"+name, "inferscale-gpu-agent inferscale")
	r.want("DaemonSet", ".spec.template.metadata.labels"+name, "inferscale-gpu-agent")
}

func TestAccessCanBeNarrowed(t *testing.T) {
	r := render(t, "rbac: {namespaces: [a, '1'], patchPods: true}")
	r.want("ClusterRole", ".kind", "")
	r.want("ClusterRoleBinding", ".kind", "")
	r.want("Role", ".metadata.namespace", "inferscale a 1")
	r.want("Role", `.rules[?(@.resources[0]=="pods")].verbs[*]`, "get patch list watch patch list watch patch")
	r.want("Deployment", container+".args[*]", baseArgs+" --namespaces=a,1"+leaseArgs)
	r.want("RoleBinding", ".roleRef.name", r.query("Role", ".metadata.name"))
	r.want("RoleBinding", ".subjects[0].namespace", "inferscale inferscale inferscale")

	r = render(t, "{kubernetes: false, tls: {secretName: mine, mutual: false}, workloadsSecret: list}")
	r.want("ClusterRole", ".kind", "")
	r.want("Certificate", ".kind", "")
	r.want("Deployment", pod+".automountServiceAccountToken", "false")
	r.want("Deployment", pod+".volumes[*].secret.secretName", "mine list")
	r.want("ConfigMap", ".kind", "")
	r.want("Deployment", container+".args[*]", baseArgs+" --kubernetes=false"+tlsArgs+" --workloads=/etc/inferscale/workloads/workloads.yaml")
}

func TestPatchesAreGrantedOnlyWithThePolicyUnlessAskedFor(t *testing.T) {
	for _, c := range []struct {
		values, version string
		pods, objects   string
		hasPolicy       bool
	}{
		{"", "1.30.0", "patch", "patch", true},
		{"", "1.31.4-eks-2d5f260", "patch", "patch", true},
		{"", "1.29.9", "", "", false},
		{"rbac: {patchPods: true}", "1.29.9", "patch", "", false},
		{"rbac: {admissionPolicy: false}", "1.34.0", "", "", false},
		{"rbac: {admissionPolicy: false, patchScaledObjects: true}", "1.34.0", "", "patch", false},
		{"rbac: {patchPods: false, patchScaledObjects: false}", "1.34.0", "", "", true},
		{"rbac: {patchPods: false, patchScaledObjects: false, patchOwnPods: false}", "1.34.0", "", "", false},
		// As helm upgrade --reuse-values gives them, from a chart that lacked the last two.
		{"rbac: {patchPods: false, patchScaledObjects: null, admissionPolicy: null}", "1.34.0", "", "patch", true},
	} {
		t.Run(c.values+c.version, func(t *testing.T) {
			r := render(t, c.values, "--kube-version="+c.version)
			r.want("ClusterRole", `.rules[?(@.resources[0]=="pods")].verbs[*]`, strings.TrimSpace("list watch "+c.pods))
			r.want("ClusterRole", `.rules[?(@.resources[0]=="scaledobjects")].verbs[*]`, strings.TrimSpace("list watch "+c.objects))
			policy := r.query("ValidatingAdmissionPolicy", ".metadata.name")
			if (policy != "") != c.hasPolicy {
				t.Errorf("the policy is %q", policy)
			}
			r.want("ValidatingAdmissionPolicyBinding", ".spec.policyName", policy)
		})
	}
}

func TestReplicasElectWhereTheyMayHaveTheRights(t *testing.T) {
	const stateOnly, all = "configmaps configmaps", "configmaps configmaps leases leases pods"
	for values, want := range map[string]struct {
		elects    bool
		resources string
	}{
		"replicas: 1": {true, all},
		"rbac: {patchOwnPods: null, patchPods: false}":       {true, all},
		"rbac: {admissionPolicy: false, patchOwnPods: true}": {true, all},
		"rbac: {admissionPolicy: false}":                     {false, stateOnly},
		"rbac: {create: false, admissionPolicy: false}":      {true, ""},
		"rbac: {create: false, patchOwnPods: false}":         {false, ""},
		"kubernetes: false":                                  {false, ""},
	} {
		t.Run(values, func(t *testing.T) {
			r := render(t, values)
			if args := r.query("Deployment", container+".args[*]"); strings.Contains(args, leaseArgs) != want.elects {
				t.Errorf("the arguments are %s", args)
			}
			r.want("Role", ".rules[*].resources[*]", want.resources)
			// With or without an election, a pod starts out in the Service.
			labels := r.query("Deployment", ".spec.template.metadata.labels")
			for label := range strings.SplitSeq(strings.Trim(r.query("Service", ".spec.selector"), "{}"), ",") {
				if !strings.Contains(labels, label) {
					t.Errorf("the Service selects %s, and pods have %s", label, labels)
				}
			}
		})
	}
}

func TestNotesNameTheRightsThatAreOff(t *testing.T) {
	for values, areOff := range map[string]bool{"": false, "rbac: {admissionPolicy: false}": true} {
		notes, err := helm(t, values, "install", "scaler", "--dry-run=client")
		if err != nil {
			t.Fatalf("%v: %s", err, notes)
		}
		for _, advice := range []string{"rbac.patchOwnPods=true", "rbac.patchPods=true", "rbac.patchScaledObjects=true", "No ValidatingAdmissionPolicy"} {
			if strings.Contains(notes, advice) != areOff {
				t.Errorf("with values %q, the notes mention %s: %t", values, advice, !areOff)
			}
		}
	}
}

func TestSecretsAreReadOnlyOnRequestAndByName(t *testing.T) {
	const secrets = `.rules[?(@.resources[0]=="secrets")]`
	without := render(t, "rbac: {secretNames: [redis]}")
	without.want("ClusterRole", secrets+".verbs", "")
	without.want("ClusterRole", `.rules[?(@.resources[0]=="triggerauthentications")].verbs`, `["get"]`)

	r := render(t, "rbac: {readSecrets: true, secretNames: [redis, '1']}")
	r.want("ClusterRole", secrets+"['verbs','resourceNames']", `["get"] ["redis","1"]`)
	r.want("Deployment", container+".args[*]", baseArgs+" --read-secrets"+leaseArgs)
}

func TestAgentIsAdministratorOnlyForEmbeddedMIG(t *testing.T) {
	const added = container + ".securityContext.capabilities.add[*]"
	render(t, "gpuAgent: {enabled: true, mig: true}").want("DaemonSet", added, "SYS_ADMIN")
	render(t, "gpuAgent: {enabled: true, mig: true, hostEngine: 'dcgm:5555'}").want("DaemonSet", added, "")
}

func TestAgentReachesTheGPUsOfEachPlatform(t *testing.T) {
	const otherNodes = "nodeSelector: {nvidia.com/gpu.present: null, pool: gpu}"
	agent := func(values string) release { return render(t, "gpuAgent: {enabled: true, "+values+"}") }
	for values, runtime := range map[string]string{
		"": "nvidia", "runtimeClassName: ''": "", "runtimeClassName: nvidia-cdi": "nvidia-cdi",
		otherNodes: "", "nodeSelector: null": "", otherNodes + ", runtimeClassName: nvidia": "nvidia",
	} {
		agent(values).want("DaemonSet", pod+".runtimeClassName", runtime)
	}

	r := agent("nri: true")
	r.want("DaemonSet", pod+".runtimeClassName", "")
	r.want("DaemonSet", ".spec.template.metadata.annotations",
		`{"nvidia.cdi.k8s.io/container.`+r.query("DaemonSet", container+".name")+`":"management.nvidia.com/gpu=all"}`)

	r = agent("driverDirectory: /home/kubernetes/bin/nvidia")
	r.want("DaemonSet", pod+".runtimeClassName", "")
	r.want("DaemonSet", pod+`.volumes[?(@.name=="driver")].hostPath.path`, "/home/kubernetes/bin/nvidia")
	r.want("DaemonSet", container+`.volumeMounts[?(@.name=="driver")].mountPath`, "/usr/local/nvidia")
	r.want("DaemonSet", container+`.env[?(@.name=="LD_LIBRARY_PATH")].value`, "/usr/local/nvidia/lib64")
	// The API server refuses a privileged container that forbids escalation.
	r.want("DaemonSet", container+".securityContext['privileged','allowPrivilegeEscalation']", "true")
}

func TestBadValuesAreRefused(t *testing.T) {
	for values, mention := range map[string]string{
		"replicaCount: 3":                                            "replicaCount",
		"rbac: {patchpods: true}":                                    "patchpods",
		"rbac: {namespaces: team}":                                   "namespaces",
		"workloads: [{namespace: a, name: b, env: {A: b}}]":          "workloadsSecret",
		"{workloads: [{namespace: a, name: b}], workloadsSecret: c}": "both set",
		"sampleInterval: 5":                                          "sampleInterval",
		"serviceMonitor: {enabled: true}":                            "networkPolicy.httpFrom",
		"serviceAccount: {create: false}":                            "serviceAccount.name",
	} {
		if output, err := helm(t, values, "template", "inferscale"); err == nil || !strings.Contains(output, mention) {
			t.Errorf("%s: want an error that mentions %s, got %v: %.300s", values, mention, err, output)
		}
	}
}

func TestNotesPrintAWorkingTrigger(t *testing.T) {
	for _, values := range []string{"", "tls: {secretName: mine}"} {
		output, err := helm(t, values, "install", "scaler", "--dry-run=client")
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		_, notes, _ := strings.Cut(output, "\nNOTES:\n")
		paragraphs := strings.Split(notes, "\n\n")
		index := slices.IndexFunc(paragraphs, func(text string) bool { return strings.HasPrefix(text, "apiVersion:") })
		if index < 0 {
			t.Fatalf("no manifest in:\n%s", notes)
		}
		manifest := paragraphs[index]
		if report := check.Manifests([]string{"-"}, strings.NewReader(manifest)); report.Triggers != 1 || report.Errors+report.Warnings > 0 {
			t.Errorf("got %+v for:\n%s", report, manifest)
		}
		if !strings.Contains(manifest, "scalerAddress: scaler-inferscale.inferscale.svc:6000\n") ||
			strings.Contains(manifest, "authenticationRef") != (values != "") {
			t.Errorf("the trigger does not fit the release with values %q:\n%s", values, manifest)
		}
	}
}
