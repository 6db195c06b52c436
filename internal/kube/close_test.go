package kube

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/inferscale/inferscale/internal/trigger"
)

// net/http finishes a dial whose request has been cancelled, and keeps the connection for the next.
func TestCloseEndsAConnectionThatWasStillBeingMade(t *testing.T) {
	dialing, closed := make(chan net.Conn, 16), make(chan struct{})
	dial := func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		dialing <- far
		<-closed
		return near, nil
	}
	client, err := New(&rest.Config{Host: "http://api.test", Dial: dial}, trigger.Schema{}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	objects := client.ScaledObjects("ml")
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := objects.Get(ctx, "worker"); err == nil {
		t.Fatal("an object was read with no connection")
	}
	far := <-dialing
	objects.Close()
	client.Close()
	close(closed)

	_ = far.SetReadDeadline(time.Now().Add(10 * time.Second)) // It fails only on a pipe that is closed.
	if _, err := io.Copy(io.Discard, far); err != nil {
		t.Errorf("the connection is still open: %v", err)
	}
}
