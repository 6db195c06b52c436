// Package redistest starts Redis servers for tests, on loopback, and stops them when the test ends.
package redistest

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/inferscale/inferscale/internal/testkit"
)

const startDeadline = time.Minute

// Server is one Redis. Its methods belong to the test's goroutine.
type Server struct {
	// Addr is host:port, and survives a restart.
	Addr string

	t      testing.TB
	client *redis.Client

	embedded *miniredis.Miniredis

	// program is empty for an embedded server.
	program, dir string
	args         []string
	process      *os.Process
	exited       chan struct{}
}

// Start runs a real server where it is installed, and otherwise an embedded stand-in, which CI does
// not accept. The quick tier always takes the stand-in.
func Start(t testing.TB) *Server {
	t.Helper()
	if _, err := exec.LookPath(testkit.RedisProgram(t)); testing.Short() || err != nil && os.Getenv("CI") == "" {
		return StartEmbedded(t)
	}
	return StartReal(t)
}

// StartEmbedded runs miniredis inside the test's process.
func StartEmbedded(t testing.TB) *Server {
	t.Helper()
	s := &Server{t: t, embedded: miniredis.RunT(t)}
	s.Addr = s.embedded.Addr()
	t.Cleanup(s.close)
	return s
}

// StartReal runs [testkit.RedisProgram] with extra arguments, such as "--requirepass", "secret".
func StartReal(t testing.TB, extraArgs ...string) *Server {
	t.Helper()
	s := &Server{t: t, program: testkit.Program(t, testkit.RedisProgram(t)), dir: t.TempDir(), args: extraArgs}
	t.Cleanup(s.close)
	// Another process can take a free port before Redis does.
	for range 5 {
		s.Addr = testkit.FreeAddress(t)
		if s.launch() {
			return s
		}
	}
	t.Fatalf("%s did not start:\n%s", s.program, s.log())
	return nil
}

// Client returns a client without credentials, which is closed when the test ends.
func (s *Server) Client() *redis.Client {
	if s.client == nil {
		s.client = redis.NewClient(&redis.Options{
			Addr: s.Addr, Protocol: 2, DisableIdentity: true, ReadTimeout: startDeadline,
		})
	}
	return s.client
}

// Stop kills the server.
func (s *Server) Stop() {
	if s.embedded != nil {
		s.embedded.Close()
	} else if s.process != nil {
		_ = s.process.Kill() // It may have exited already.
		<-s.exited
		s.process = nil
	}
}

// Restart brings the server back on the same port. It is empty, unless the test ran SAVE.
func (s *Server) Restart() {
	s.t.Helper()
	s.Stop()
	if s.embedded != nil {
		s.embedded = miniredis.NewMiniRedis()
		if err := s.embedded.StartAddr(s.Addr); err != nil {
			s.t.Fatal(err)
		}
	} else if !s.launch() {
		s.t.Fatalf("%s did not restart:\n%s", s.program, s.log())
	}
}

// Pause freezes a real server: it accepts connections and answers nothing.
func (s *Server) Pause() { s.signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func (s *Server) Resume() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(signal os.Signal) {
	s.t.Helper()
	if s.process == nil {
		s.t.Fatal("only a running server from StartReal can be paused")
	}
	if err := s.process.Signal(signal); err != nil {
		s.t.Fatal(err)
	}
}

func (s *Server) close() {
	if s.client != nil {
		_ = s.client.Close() // The test may have closed it.
	}
	s.Stop()
}

// launch reports false if the server exits before it answers.
func (s *Server) launch() bool {
	s.t.Helper()
	host, port, _ := net.SplitHostPort(s.Addr)
	// A sentinel needs a file to write to. The log is started afresh, since it tells who has the port.
	config, log := filepath.Join(s.dir, "redis.conf"), filepath.Join(s.dir, "redis.log")
	for _, path := range []string{config, log} {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			s.t.Fatal(err)
		}
	}
	args := []string{config, "--bind", host, "--port", port, "--dir", s.dir, "--logfile", log, "--save", ""}
	command := exec.CommandContext(context.Background(), s.program, append(args, s.args...)...)
	if err := command.Start(); err != nil {
		s.t.Fatal(err)
	}
	exited := make(chan struct{})
	s.process, s.exited = command.Process, exited
	go func() {
		_ = command.Wait() // It ends by being killed.
		close(exited)
	}()
	running := false
	err := testkit.Retry(startDeadline, 5*time.Millisecond, func() error {
		select {
		case <-exited:
			return nil
		default:
		}
		running = s.isListening() && s.answers()
		if !running {
			return errors.New("no answer")
		}
		return nil
	})
	if err != nil {
		s.Stop()
	}
	return running
}

// isListening asks the log, since another process could answer on the port.
func (s *Server) isListening() bool {
	log := s.log()
	return bytes.Contains(log, []byte("Server initialized")) || bytes.Contains(log, []byte("Sentinel ID"))
}

// answers takes any reply, since a server may want a password or still be loading.
func (s *Server) answers() bool {
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", s.Addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write([]byte("PING\r\n")) // A failure shows in the read.
	_, err = bufio.NewReader(conn).ReadString('\n')
	return err == nil
}

func (s *Server) log() []byte {
	text, _ := os.ReadFile(filepath.Join(s.dir, "redis.log"))
	return text
}
