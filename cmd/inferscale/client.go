package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/inferscale/inferscale/internal/check"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
	"github.com/inferscale/inferscale/server"
)

const (
	// callTimeout is the deadline of each call to a running inferscale.
	callTimeout = 10 * time.Second
	// connectTimeout is shorter, so that a call fails with the cause and not with its own deadline.
	connectTimeout = callTimeout / 2
	// maxReconnectDelay lets --watch pick up a restarted server at once, not after gRPC's two minutes.
	maxReconnectDelay = 2 * time.Second
)

// clientFlags say how to reach a running inferscale. None shares a name with a flag of serve, whose
// INFERSCALE_* variables a command inherits under kubectl exec.
type clientFlags struct {
	address, serverCA, serverName, cert, key string
	tls                                      bool
}

func (f *clientFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.address, "address", server.Defaults().GRPCAddress, "host:port of inferscale's gRPC port")
	flags.BoolVar(&f.tls, "tls", false, "connect with TLS (implied by the --server-* and --client-* flags)")
	flags.StringVar(&f.serverCA, "server-ca", "",
		"PEM CA file that signed the server's certificate (default: the system's)")
	flags.StringVar(&f.serverName, "server-name", "",
		"name in the server's certificate (default: the host of --address)")
	flags.StringVar(&f.cert, "client-cert", "", "PEM certificate file, for a server that requires mutual TLS")
	flags.StringVar(&f.key, "client-key", "", "PEM key file for --client-cert")
}

// client calls the Inspect service. Each call has a deadline, and an error names its likely fix and
// keeps its gRPC code.
type client struct {
	inferscalev1.InspectClient
	connection *grpc.ClientConn
}

// connect does no network I/O: a server that cannot be reached fails the first call.
func (f *clientFlags) connect() (*client, error) {
	_, port, err := net.SplitHostPort(f.address)
	if err != nil || port == "" || strings.Contains(f.address, "/") {
		return nil, fmt.Errorf("--address %q must be host:port, such as %s", f.address, server.Defaults().GRPCAddress)
	}
	transport, err := f.credentials()
	if err != nil {
		return nil, err
	}
	retry := backoff.DefaultConfig
	retry.MaxDelay = maxReconnectDelay
	connection, err := grpc.NewClient("passthrough:///"+f.address,
		grpc.WithTransportCredentials(transport), grpc.WithNoProxy(), grpc.WithUnaryInterceptor(f.intercept),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: connectTimeout}))
	if err != nil {
		return nil, fmt.Errorf("--address: %w", err)
	}
	return &client{inferscalev1.NewInspectClient(connection), connection}, nil
}

func (c *client) Close() { _ = c.connection.Close() }

// workload fails with the code NotFound for a name that the server does not know.
func (c *client) workload(ctx context.Context, namespace, name string) (*inferscalev1.Workload, error) {
	reply, err := c.GetWorkload(ctx, &inferscalev1.GetWorkloadRequest{Namespace: namespace, Name: name})
	return reply.GetWorkload(), err
}

// workloads joins every page of one namespace, or of all if it is "".
func (c *client) workloads(ctx context.Context, namespace string) (*inferscalev1.ListWorkloadsResponse, error) {
	all := new(inferscalev1.ListWorkloadsResponse)
	request := &inferscalev1.ListWorkloadsRequest{Namespace: namespace}
	for {
		page, err := c.ListWorkloads(ctx, request)
		if err != nil {
			return nil, err
		}
		all.Workloads = append(all.Workloads, page.GetWorkloads()...)
		all.Totals = cmp.Or(all.GetTotals(), page.GetTotals())
		request.PageToken = page.GetNextPageToken()
		if request.GetPageToken() == "" {
			return all, nil
		}
	}
}

func (f *clientFlags) secure() bool {
	return f.tls || f.serverCA != "" || f.serverName != "" || f.cert != "" || f.key != ""
}

func (f *clientFlags) credentials() (credentials.TransportCredentials, error) {
	if !f.secure() {
		return insecure.NewCredentials(), nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: f.serverName}
	if f.serverCA != "" {
		authorities, err := os.ReadFile(f.serverCA)
		if err != nil {
			return nil, fmt.Errorf("--server-ca: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, errors.New("--server-ca holds no PEM certificate")
		}
	}
	if (f.cert == "") != (f.key == "") {
		return nil, errors.New("mutual TLS needs both --client-cert and --client-key")
	}
	if f.cert != "" {
		pair, err := tls.LoadX509KeyPair(f.cert, f.key)
		if err != nil {
			return nil, fmt.Errorf("--client-cert and --client-key must be a PEM certificate and its key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return credentials.NewTLS(config), nil
}

// intercept gives each call its deadline, and each failure its advice.
func (f *clientFlags) intercept(
	ctx context.Context, method string, request, reply any,
	connection *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := invoke(ctx, method, request, reply, connection, options...)
	if err == nil {
		return nil
	}
	failure := status.Convert(err)
	text := check.Printable(failure.Message())
	switch failure.Code() {
	case codes.Unavailable, codes.DeadlineExceeded:
		text = fmt.Sprintf("cannot reach inferscale at %s: %s\n%s", f.address, text, f.advice(text))
	case codes.Unimplemented:
		text = f.address + " is not inferscale, or is an older one: set --address to the gRPC port of inferscale serve"
	default:
	}
	return &callError{status.New(failure.Code(), text)}
}

// advice goes by the error's text, which is all that gRPC keeps of a failed connection.
func (f *clientFlags) advice(failure string) string {
	has := func(part string) bool { return strings.Contains(failure, part) }
	switch {
	case has("dial tcp"):
		return "Start inferscale serve, set --address, or run: " +
			"kubectl -n inferscale port-forward service/inferscale 6000"
	case has("unknown authority"):
		return "Set --server-ca to the CA that signed the server's certificate."
	case has("x509: certificate is"), has("x509: cannot validate"):
		return "Set --server-name to a name in the server's certificate."
	case has("not look like a TLS handshake"):
		return "This port does not use TLS: leave out --tls and the --server-* and --client-* flags."
	case f.secure():
		return "If the server requires mutual TLS, set --client-cert and --client-key to a pair that its CA signed."
	default:
		return "Check that this is the gRPC port, not the HTTP one. If it uses TLS, set --server-ca."
	}
}

// callError prints without gRPC's "rpc error: code = " prefix.
type callError struct{ status *status.Status }

func (e *callError) Error() string              { return e.status.Message() }
func (e *callError) GRPCStatus() *status.Status { return e.status }
