//go:build !linux || !cgo

package gpuagent

import (
	"errors"
	"fmt"
	"time"
)

func connect(HostEngine, time.Duration) (engine, error) {
	return nil, fmt.Errorf("%w as far as this build can tell: "+
		"build the agent for Linux with CGO_ENABLED=1", errNoLibrary)
}

func newMIGResolver() migResolver {
	return func(string) (deviceID, error) { return deviceID{}, errors.ErrUnsupported }
}
