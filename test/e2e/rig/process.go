//go:build e2e

package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/inferscale/inferscale/internal/testkit"
)

// Process is a program that the rig started.
type Process struct {
	command *exec.Cmd
	log     string
	exited  chan struct{}
}

// command gives a program none of the caller's settings, such as a proxy or a real cluster's kubeconfig.
func (c *Cluster) command(ctx context.Context, env []string, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + c.dir, "KUBECONFIG=" + c.Kubeconfig}, env...)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return command
}

// Run runs a program as the cluster's administrator, and returns its standard output and error.
func (c *Cluster) Run(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	output, err := c.command(ctx, nil, program, args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output), err
}

// start appends the program's output to logs/NAME.log.
func (c *Cluster) start(name string, env []string, program string, args ...string) (*Process, error) {
	p := &Process{
		command: c.command(context.Background(), env, program, args...),
		log:     filepath.Join(c.logs, name+".log"), exited: make(chan struct{}),
	}
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.command.Stdout, p.command.Stderr = log, log
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.command.Wait() // Most are killed, and the log says why the others ended.
		close(p.exited)
	}()
	return p, nil
}

// Serve runs a program until the test ends, and waits for it to listen on address.
func (c *Cluster) Serve(t testing.TB, address, program string, args ...string) *Process {
	t.Helper()
	p, err := c.start(filepath.Base(program), nil, program, args...)
	Must(t, err)
	t.Cleanup(p.Kill)
	Must(t, p.await(func() error {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	return p
}

// await waits for a process to pass a check, and gives up at once if it exits.
func (p *Process) await(check func() error) error {
	err := poll(func() error {
		if p.Exited() {
			return nil
		}
		return check()
	})
	if p.Exited() {
		err = errors.New("it exited")
	}
	if err != nil {
		return fmt.Errorf("%s did not come up: %w\n%s", p.command.Path, err, tail(p.Log()))
	}
	return nil
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// PID is the process's number in the rig's PID namespace.
func (p *Process) PID() int { return p.command.Process.Pid }

// Terminate sends SIGTERM and waits, at most until ctx ends, for the process to exit.
func (p *Process) Terminate(ctx context.Context) {
	_ = p.command.Process.Signal(syscall.SIGTERM) // It may have exited already.
	select {
	case <-p.exited:
	case <-ctx.Done():
	}
}

// Kill ends the process and its children without warning.
func (p *Process) Kill() {
	if !p.Exited() {
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL) // It may be exiting.
		<-p.exited
	}
}

// Log returns what the program has printed, in this run and earlier ones.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func tail(text string) string {
	lines := strings.SplitAfter(text, "\n")
	return strings.Join(lines[max(0, len(lines)-30):], "")
}

// counter numbers namespaces and pods' addresses.
type counter struct{ last atomic.Int32 }

func (c *counter) next() int { return int(c.last.Add(1)) }

// Port returns an unused port, which stays free while its server is down.
func (c *Cluster) Port() int {
	port, err := testkit.FreePort()
	if err != nil {
		panic(err) // The rig has its network namespace to itself, so this means 18,000 servers.
	}
	return port
}

// Address returns an unused loopback host:port.
func (c *Cluster) Address() string { return fmt.Sprintf("127.0.0.1:%d", c.Port()) }
