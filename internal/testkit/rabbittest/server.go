// Package rabbittest starts a real RabbitMQ for tests, with every listener on loopback. One takes about 10 s
// of CPU to start, so tests share it and each takes a virtual host.
package rabbittest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/testkit"
)

const startDeadline = 3 * time.Minute

// erlangFlags keep every Erlang process off other interfaces, and from spinning while it is idle.
const erlangFlags = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} " +
	"+sbwt none +sbwtdcpu none +sbwtdio none"

// Server is one RabbitMQ node with the management plugin. Its administrator is guest.
type Server struct {
	// AMQP and Management are host:port, and survive a restart.
	AMQP, Management string

	program, dir string
	env          []string
	epmd, node   *exec.Cmd
}

// Start runs a server until the test ends. The settings are lines of rabbitmq.conf.
func Start(t testing.TB, settings ...string) *Server {
	t.Helper()
	s := Launch(t, settings...)
	t.Cleanup(s.Close)
	return s
}

// Launch runs a server that outlives the test, until Close.
func Launch(t testing.TB, settings ...string) *Server {
	t.Helper()
	program, epmd := testkit.Program(t, "rabbitmq-server"), testkit.Program(t, "epmd")
	dir, err := os.MkdirTemp("", "rabbittest") //nolint:usetesting // It outlives the test.
	must(t, err)
	s := &Server{AMQP: testkit.FreeAddress(t), Management: testkit.FreeAddress(t), program: program, dir: dir}
	started := false
	defer func() {
		if !started {
			s.Close()
		}
	}()
	s.write(t, "plugins", "[rabbitmq_management].")
	s.write(t, "rabbitmq.conf", append(settings,
		"listeners.tcp.1 = "+s.AMQP, "management.tcp.ip = 127.0.0.1", "management.tcp.port = "+portOf(s.Management),
		"distribution.listener.interface = 127.0.0.1", "log.console = true", "log.file = false",
		// The default looks itself up in /proc, which in the end-to-end tests shows another PID namespace.
		"vm_memory_calculation_strategy = allocated",
	)...)
	epmdPort := portOf(testkit.FreeAddress(t))
	s.env = append(os.Environ(),
		"HOME="+dir, "RABBITMQ_NODENAME=test@localhost", "RABBITMQ_LOG_BASE="+dir,
		"RABBITMQ_CONFIG_FILE="+s.file("rabbitmq.conf"), "RABBITMQ_ENABLED_PLUGINS_FILE="+s.file("plugins"),
		"RABBITMQ_MNESIA_BASE="+s.file("data"), "RABBITMQ_DIST_PORT="+portOf(testkit.FreeAddress(t)),
		"ERL_EPMD_PORT="+epmdPort, "ERL_AFLAGS="+erlangFlags,
		// With this the script replaces itself with the node, so signals reach that.
		"RABBITMQ_ALLOW_INPUT=true",
	)
	s.epmd = s.run(t, epmd, "-address", "127.0.0.1", "-port", epmdPort)
	s.Restart(t)
	started = true
	return s
}

// Kill ends the node at once, as a crash does.
func (s *Server) Kill() {
	kill(s.node)
	s.node = nil
}

// Stop shuts the node down in order, so that it writes its messages and acknowledgements to disk.
func (s *Server) Stop(t testing.TB) {
	t.Helper()
	must(t, s.node.Process.Signal(syscall.SIGTERM))
	must(t, s.node.Wait())
	s.node = nil
}

// Restart kills the node and starts it again, with its durable data.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Kill()
	s.node = s.run(t, s.program, "-noinput")
	err := testkit.Retry(startDeadline, 200*time.Millisecond, func() error {
		return s.call(http.MethodGet, "health/checks/port-listener/"+portOf(s.AMQP), "", nil)
	})
	if err != nil {
		t.Fatalf("RabbitMQ did not start: %v\n%s", err, s.Log())
	}
}

// Pause freezes the node: it accepts connections and answers nothing.
func (s *Server) Pause(t testing.TB) { must(t, s.node.Process.Signal(syscall.SIGSTOP)) }

// Resume undoes Pause.
func (s *Server) Resume(t testing.TB) { must(t, s.node.Process.Signal(syscall.SIGCONT)) }

// Resource is something that a node can run short of.
type Resource string

// The resources that have an alarm.
const (
	Memory Resource = "memory"
	Disk   Resource = "disk"
)

// SetAlarm raises or clears an alarm, which blocks every publisher while it is on.
func (s *Server) SetAlarm(t testing.TB, short Resource, on bool) {
	t.Helper()
	alarm := fmt.Sprintf("{resource_limit, %s, node()}", short)
	call := "rabbit_alarm:clear_alarm(" + alarm + ")."
	if on {
		call = "rabbit_alarm:set_alarm({" + alarm + ", []})."
	}
	must(t, s.run(t, testkit.Program(t, "rabbitmqctl"), "eval", call).Wait())
}

// Log returns all that the node has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.file("log"))
	return string(text)
}

// Close ends the server and removes its data.
func (s *Server) Close() {
	s.Kill()
	kill(s.epmd)
	_ = os.RemoveAll(s.dir)
}

func (s *Server) run(t testing.TB, program string, args ...string) *exec.Cmd {
	t.Helper()
	log, err := os.OpenFile(s.file("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(t, err)
	defer log.Close()
	command := exec.CommandContext(context.Background(), program, args...)
	command.Env, command.Stdout, command.Stderr = s.env, log, log
	must(t, command.Start())
	return command
}

func (s *Server) file(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) write(t testing.TB, name string, lines ...string) {
	t.Helper()
	must(t, os.WriteFile(s.file(name), fmt.Appendln(nil, strings.Join(lines, "\n")), 0o600))
}

func kill(command *exec.Cmd) {
	if command != nil {
		_ = command.Process.Kill() // It may have exited already.
		_ = command.Wait()
	}
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
