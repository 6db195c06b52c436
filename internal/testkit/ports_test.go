package testkit

import (
	"net"
	"testing"
)

func TestNobodyElseIsGivenAFreeAddress(t *testing.T) {
	const tries = 500
	given := make(map[string]bool)
	for range tries {
		given[FreeAddress(t)] = true
	}
	if len(given) != tries {
		t.Errorf("%d of %d addresses were given twice", tries-len(given), tries)
	}
	for range tries {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		_ = listener.Close()
		if address := listener.Addr().String(); given[address] {
			t.Errorf("the system gave out %s too", address)
		}
	}
}
