//go:build unix

package page_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit"
)

// browser drives one tab of headless Chromium through the DevTools protocol, over a pipe.
type browser struct {
	t        *testing.T
	requests *os.File
	replies  *bufio.Reader
	lastID   int
	session  string
	loaded   bool
	// complaints holds what Chromium logged about the page, such as a breach of its security policy.
	complaints []string
}

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	return r, w
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	program := testkit.Program(t, "chromium")
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--remote-debugging-pipe", "--user-data-dir=" + t.TempDir(),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	theirRequests, requests := pipe(t)
	replies, theirReplies := pipe(t)
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirRequests, theirReplies}, &syscall.SysProcAttr{Setpgid: true}
	// Its helper processes would go on writing to the profile while that is being removed.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	_ = theirReplies.Close() // So that a browser that dies ends our reads.
	if err := replies.SetReadDeadline(time.Now().Add(5 * time.Minute)); err != nil {
		t.Fatal(err)
	}

	b := &browser{t: t, requests: requests, replies: bufio.NewReader(replies)}
	target := b.call("Target.createTarget", object{"url": "about:blank"}).TargetID
	b.session = b.call("Target.attachToTarget", object{"targetId": target, "flatten": true}).SessionID
	b.call("Page.enable", object{})
	b.call("Log.enable", object{})
	return b
}

type result struct {
	TargetID, SessionID string
	Result              struct{ Value string }
	ExceptionDetails    json.RawMessage
}

type message struct {
	ID     int
	Method string
	Error  json.RawMessage
	Result result
	Params struct{ Entry struct{ Text string } }
}

func (b *browser) next() (m message) {
	b.t.Helper()
	encoded, err := b.replies.ReadBytes(0)
	if err == nil {
		err = json.Unmarshal(encoded[:len(encoded)-1], &m)
	}
	if err != nil || m.Error != nil || m.Result.ExceptionDetails != nil {
		b.t.Fatalf("Chromium: error %v in %s", err, encoded)
	}
	switch m.Method {
	case "Page.loadEventFired":
		b.loaded = true
	case "Log.entryAdded":
		b.complaints = append(b.complaints, m.Params.Entry.Text)
	}
	return m
}

func (b *browser) call(method string, params object) result {
	b.t.Helper()
	b.lastID++
	request := object{"id": b.lastID, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	must(b.requests.Write(append(must(json.Marshal(request)), 0)))
	for {
		if m := b.next(); m.ID == b.lastID {
			return m.Result
		}
	}
}

// eval returns an expression as a string. DevTools is exempt from the page's ban on scripts.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	return b.call("Runtime.evaluate", object{"expression": "String(" + expression + ")"}).Result.Value
}

// follow evaluates an expression that leaves the page, and waits for the next one.
func (b *browser) follow(expression string) {
	b.t.Helper()
	from := b.eval("location.href")
	b.loaded = false
	b.eval(expression)
	// The blank first page may still report its own load.
	for !b.loaded || b.eval("location.href") == from {
		b.loaded = false
		b.next()
	}
}

func (b *browser) expect(expression, want string) {
	b.t.Helper()
	if got := b.eval(expression); got != want {
		b.t.Errorf("%s\n got %q\nwant %q", expression, got, want)
	}
}
