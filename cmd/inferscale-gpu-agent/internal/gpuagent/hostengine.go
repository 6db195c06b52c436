package gpuagent

import (
	"errors"
	"net"
	"strconv"
	"strings"
)

// HostEngine says where DCGM's host engine runs. The zero value embeds it in this process. It is a
// flag value.
type HostEngine struct {
	address string
	unix    bool
}

// Set reads host:port, tcp://host:port, unix:///path or /path; "" and "embedded" embed the engine.
func (h *HostEngine) Set(text string) error {
	text = strings.TrimSpace(text)
	if text == "" || strings.EqualFold(text, "embedded") {
		*h = HostEngine{}
		return nil
	}
	if path := strings.TrimPrefix(text, "unix://"); strings.HasPrefix(path, "/") {
		*h = HostEngine{address: path, unix: true}
		return nil
	}
	address := strings.TrimPrefix(text, "tcp://")
	host, port, _ := net.SplitHostPort(address)
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 || host == "" {
		return errors.New("write host:port, such as localhost:5555, or unix:///path/to/socket")
	}
	*h = HostEngine{address: address}
	return nil
}

func (h *HostEngine) String() string {
	if h.unix {
		return "unix://" + h.address
	}
	return h.address
}

// Type names the value in the flag's help.
func (*HostEngine) Type() string { return "address" }
