package connect

import (
	"errors"
	"fmt"
	"time"

	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// DefaultTimeout outlasts a read, since an overloaded server is slow just when its answer matters most.
	DefaultTimeout = 10 * time.Second
	// maxTimeout limits how long a server that hangs can pass for a slow one.
	maxTimeout = time.Minute
)

// TimeoutKey declares the key that sets Access.Timeout, such as podTimeout.
func (a *Access) TimeoutKey(names KeyNames) trigger.Key {
	return trigger.Key{
		Name: names.Prefix + "Timeout", DefaultDoc: "`" + DefaultTimeout.String() + "`",
		Set: trigger.Into(&a.Timeout, parseTimeout),
		Doc: "How long a reply may take, up to `1m`. The last reading stands meanwhile.",
	}
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := trigger.ParsePositiveDuration(text)
	if err == nil && timeout > maxTimeout {
		return 0, errors.New("too long: write 1m or less")
	}
	return timeout, err
}

// WithTimeoutFix adds the key that TimeoutKey declares to the advice for a timeout.
func (n KeyNames) WithTimeoutFix(err error) error {
	if !errors.Is(err, ErrTimeout) {
		return err
	}
	return fmt.Errorf("%w; if it is only slow, raise %sTimeout", err, n.Prefix)
}
