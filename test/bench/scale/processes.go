package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/kedacore/keda/v2/pkg/scalers/externalscaler"
	"google.golang.org/grpc"
)

// process is a server on a free loopback port.
type process struct {
	address string
	cmd     *exec.Cmd
}

// start runs a program, with ADDRESS and PORT in its arguments filled in, and waits for it to listen.
func start(ctx context.Context, program string, args ...string) (*process, error) {
	listener, err := listen(ctx, "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &process{address: listener.Addr().String()}
	listener.Close()
	fill := strings.NewReplacer("ADDRESS", p.address, "PORT", strings.TrimPrefix(p.address, "127.0.0.1:"))
	for i := range args {
		args[i] = fill.Replace(args[i])
	}
	p.cmd = exec.CommandContext(ctx, program, args...)
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	for range 200 {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.address); err == nil {
			return p, conn.Close()
		}
		time.Sleep(50 * time.Millisecond)
	}
	p.stop()
	return nil, fmt.Errorf("%s did not listen", program)
}

func (p *process) stop() {
	_ = p.cmd.Process.Kill()
	_ = p.cmd.Wait()
}

// usage returns the CPU time so far, and the highest resident memory.
func (p *process) usage() (cpu time.Duration, peakMiB float64, err error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	if err != nil {
		return 0, 0, err
	}
	var user, system int64
	if _, err := fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:15], " "), &user, &system); err != nil {
		return 0, 0, err
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(peak, &peakMiB)
	const tick = 10 * time.Millisecond
	return time.Duration(user+system) * tick, peakMiB / 1024, err
}

func listen(ctx context.Context, address string) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", address)
}

// hang starts a server that reads and never answers, until ctx ends.
func hang(ctx context.Context) (address string, err error) {
	listener, err := listen(ctx, "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(io.Discard, conn)
			}()
		}
	}()
	return listener.Addr().String(), nil
}

type constantScaler struct {
	externalscaler.UnimplementedExternalScalerServer
}

func (constantScaler) GetMetrics(context.Context, *externalscaler.GetMetricsRequest) (*externalscaler.GetMetricsResponse, error) {
	return &externalscaler.GetMetricsResponse{
		MetricValues: []*externalscaler.MetricValue{{MetricName: "replicas", MetricValue: 1, MetricValueFloat: 1}},
	}, nil
}

func serveConstant(address string) error {
	listener, err := listen(context.Background(), address)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	externalscaler.RegisterExternalScalerServer(server, constantScaler{})
	return server.Serve(listener)
}
