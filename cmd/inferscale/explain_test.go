package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/inferscale/inferscale/internal/testkit"
	"github.com/inferscale/inferscale/internal/testkit/redistest"
	"github.com/inferscale/inferscale/internal/testkit/servertest"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
	"github.com/inferscale/inferscale/server"
)

type explained struct {
	*servertest.Server
	redis *redistest.Server
	t     *testing.T
}

func startExplained(t *testing.T) explained {
	t.Helper()
	redis := redistest.Start(t)
	return explained{servertest.Start(t, server.Options{}), redis, t}
}

// add gives a workload six jobs at two per replica.
func (e explained) add(namespace, name string) {
	e.t.Helper()
	queue := namespace + url.PathEscape(name)
	if err := e.redis.Client().RPush(e.t.Context(), queue, 1, 2, 3, 4, 5, 6).Err(); err != nil {
		e.t.Fatal(err)
	}
	ref := servertest.Ref(name, "queueSource", "redis", "redisURL", e.redis.Addr, "redisQueue", queue, "queueTarget", "2")
	ref.Namespace = namespace
	e.Await(ref, 3, true)
}

func runExplain(t *testing.T, address string, args ...string) (string, error) {
	t.Helper()
	var out strings.Builder
	root := newRootCommand()
	root.SetArgs(append([]string{"explain", "--address", address}, args...))
	root.SetOut(&out)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

// expectExplain waits for output, or an error, that matches every pattern.
func expectExplain(t *testing.T, address, args string, fails bool, patterns ...string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		out, err := runExplain(t, address, strings.Fields(args)...)
		if (err != nil) != fails {
			return fmt.Errorf("explain %s: want failure %t, got %q", args, fails, fmt.Sprint(out, err))
		}
		if fails {
			out = err.Error()
		}
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).MatchString(out) {
				return fmt.Errorf("explain %s: no %s in:\n%s", args, pattern, out)
			}
		}
		return nil
	})
}

func TestExplainTellsWhy(t *testing.T) {
	e := startExplained(t)
	address := e.GRPCAddress()
	expectExplain(t, address, "", false, "^No workloads. A workload appears once KEDA calls")
	expectExplain(t, address, "-o json", false, `"workloads": \[\]`)
	e.add("ml", "worker")
	e.add("web", "worker")
	e.add("web", "thumbnails")
	expectExplain(t, address, "", false, `^WORKLOAD +STATE +WANTED +CURRENT +DEMAND +P99 +MEMORY +REASON\nml/worker +active +3 +3 +6 +- +- +queue: 6 waiting`)
	expectExplain(t, address, "-n web", false, `REASON\nweb/thumbnails .*\nweb/worker .*\n\nTotals.* 2 workloads\n +GPU-hours +not known`)
	expectExplain(t, address, "-n web -o json", false, `"totals": {\s+"workloads": 2,\s+"workloadsWithGpuHours": 0`)
	expectExplain(t, address, "thumbnails", false, "^web/thumbnails wants 3 replicas")
	expectExplain(t, address, "worker -n web", false, "^web/worker wants")

	if err := e.redis.Client().LTrim(t.Context(), "mlworker", 0, 1).Err(); err != nil {
		t.Fatal(err)
	}
	expectExplain(t, address, "ml/worker", false, `Held +at 3 until \d\d:\d\d:\d\d`, `queue +redis +known +2 waiting +\S+s +1 \(wins\)`,
		`(?s)^ml/worker wants 3.*\nNothing needs attention.\n\nScorecard.*SIGNAL`)
	if brief, _ := runExplain(t, address, "ml/worker"); strings.Contains(brief, "queueTarget") || strings.Contains(brief, "votes") {
		t.Errorf("keys and changes were not asked for:\n%s", brief)
	}
	expectExplain(t, address, "ml/worker --full", false, `Recent changes.*\n.* 3 replicas, active +queue votes 3`, `queueTarget +2\n`)
	e.redis.Stop()
	expectExplain(t, address, "ml/worker", false, `^ml/worker has no answer.*\n\nNeeds attention\n.*refused`, `queue +redis +unknown +- .*abstains .*refused`)
	expectExplain(t, address, "-n ml", false, `ml/worker +no answer +- +3 +unknown .*refused`)
}

func TestExplainSaysWhatWentWrong(t *testing.T) {
	e := startExplained(t)
	e.add("ml", "worker")
	e.add("web", "worker")
	for args, want := range map[string]string{
		"ml/wroker":                           `^there is no workload "ml/wroker": did you mean "ml/worker"\?`,
		"llm":                                 "no namespace has a workload named",
		"worker":                              "2 namespaces have a workload named .* as in ml/worker",
		"ml/":                                 "give namespace/name",
		"-o yaml":                             "--output must be text or json",
		"--tls":                               "This port does not use TLS",
		"--client-cert a":                     "needs both --client-cert and --client-key",
		"--address http://127.0.0.1:1":        "must be host:port",
		"--address " + e.HTTPAddress():        "not the HTTP one",
		"-w --address " + e.HTTPAddress():     "cannot reach inferscale",
		"--address " + testkit.FreeAddress(t): "(?s)cannot reach inferscale at 127.0.0.1.*port-forward",
	} {
		expectExplain(t, e.GRPCAddress(), args, true, want)
	}
}

func TestExplainEscapesControlCharacters(t *testing.T) {
	const name = "a\x1b[2J\u009b\u202e\tb\nc\U000e0001"
	e := startExplained(t)
	e.add("ml", name)
	for _, args := range [][]string{{}, {"ml/" + name}, {"ml/" + name + "x"}, {"-o", "json"}} {
		out, err := runExplain(t, e.GRPCAddress(), args...)
		out = fmt.Sprint(out, err)
		if !strings.Contains(out, `[2J\u009b\u202e\tb\nc`) || strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("%q: got %q", args, out)
		}
	}
	out, err := runExplain(t, e.GRPCAddress(), "ml/"+name, "--output", "json")
	var decoded struct {
		Name            string
		DesiredReplicas int
	}
	if err := errors.Join(err, json.Unmarshal([]byte(out), &decoded)); err != nil || decoded.Name != name || decoded.DesiredReplicas != 3 {
		t.Errorf("JSON must keep the name as it is: got %+v, error %v", decoded, err)
	}
}

// lineFeed passes on each write, and drops those that nobody waits for.
type lineFeed chan string

func (l lineFeed) Write(p []byte) (int, error) {
	select {
	case l <- string(p):
	default:
	}
	return len(p), nil
}

func TestExplainWatchWaitsForTheWorkloadAndOutlivesTheServer(t *testing.T) {
	e := startExplained(t)
	ctx, interrupt := context.WithCancel(t.Context())
	out, errOut, done := make(lineFeed, 1000), make(lineFeed, 1000), make(chan error, 1)
	root := newRootCommand()
	root.SetArgs([]string{"explain", "ml/worker", "--watch", "--output", "json", "--address", e.GRPCAddress()})
	root.SetOut(out)
	root.SetErr(errOut)
	go func() { done <- root.ExecuteContext(ctx) }()
	await := func(feed lineFeed, want string) (line string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			for len(feed) > 0 {
				line = <-feed
				if strings.Contains(line, want) {
					return nil
				}
			}
			return fmt.Errorf("never saw %q", want)
		})
		return line
	}
	await(errOut, "there is no workload")
	e.add("ml", "worker")
	if line := await(out, `"desiredReplicas":3`); !json.Valid([]byte(line)) || strings.Count(line, "\n") != 1 {
		t.Errorf("want one JSON value on one line, got %s", line)
	}
	e.Stop()
	await(errOut, "cannot reach inferscale")
	interrupt()
	if err := <-done; err != nil {
		t.Errorf("an interrupted watch failed: %v", err)
	}
}

func TestExplainOverMutualTLS(t *testing.T) {
	authority := testkit.NewAuthority()
	issued := authority.Issue("inferscale.test")
	// One file is the certificate, its key and its CA.
	file := filepath.Join(t.TempDir(), "all.pem")
	if err := os.WriteFile(file, []byte(issued.CertPEM+issued.KeyPEM+authority.CertPEM), 0o600); err != nil {
		t.Fatal(err)
	}
	address := servertest.Start(t, server.Options{TLSCert: file, TLSKey: file, TLSClientCA: file}).GRPCAddress()

	// Under kubectl exec, serve's own variables are set. They must not act on explain.
	t.Setenv("INFERSCALE_TLS_CERT", "/absent")
	t.Setenv("INFERSCALE_TLS_KEY", "/absent")
	expectExplain(t, address, "", true, "If it uses TLS, set --server-ca")
	expectExplain(t, address, "--server-name inferscale.test", true, "Set --server-ca")
	t.Setenv("INFERSCALE_SERVER_CA", file)
	expectExplain(t, address, "", true, "Set --server-name")
	expectExplain(t, address, "--server-name inferscale.test", true, "set --client-cert and --client-key")
	expectExplain(t, address, "--server-name inferscale.test --client-cert "+file+" --client-key "+file, false, "No workloads")
}

func TestExplainStaysShortHoweverMuchHasHappened(t *testing.T) {
	trigger := &inferscalev1.Trigger{Decision: new(inferscalev1.Decision), Signals: []*inferscalev1.Signal{{Name: "queue", State: "known"}}}
	w := &inferscalev1.Workload{Triggers: []*inferscalev1.Trigger{trigger}}
	for i := range 10 {
		trigger.Decision.Warnings = append(trigger.Decision.Warnings, fmt.Sprint("warning ", i))
		w.LateJobs = append(w.LateJobs, &inferscalev1.Job{Id: fmt.Sprint("job\x1b[2J", i)})
		w.Episodes = append(w.Episodes, &inferscalev1.Episode{Cause: fmt.Sprint("cause ", i)})
	}
	brief, full := formatWorkload(w, false, time.Now()), formatWorkload(w, true, time.Now())
	if strings.Count(brief, "\n") > 24 || strings.Contains(brief+full, "\x1b") {
		t.Errorf("got %q", brief)
	}
	for _, want := range []string{"warning 0", "(4 of 10)", "[2J9", "cause 9"} {
		if !strings.Contains(brief, want) {
			t.Errorf("no %q in:\n%s", want, brief)
		}
	}
	if strings.Count(full, "[2J") != 10 || strings.Count(full, "cause ") != 10 || !strings.Contains(full, "warning 9") {
		t.Errorf("--full left something out:\n%s", full)
	}
}
