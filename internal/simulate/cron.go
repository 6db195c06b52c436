package simulate

import (
	"errors"
	"regexp"
	"strconv"
	"time"
)

// CronWindow is one of KEDA's cron triggers. Its times count from the start of the replay.
type CronWindow struct {
	From, Until, Every time.Duration
	Replicas           int
}

var cronSyntax = regexp.MustCompile(`^\s*([^-\s]+)-([^=\s]+)=(\d+)(?:/(\S+))?\s*$`)

// ParseCronWindow reads a window such as 8h50m-10h=7, which comes each day, or 8h50m-10h=7/168h.
func ParseCronWindow(text string) (CronWindow, error) {
	errSyntax := errors.New("write FROM-UNTIL=REPLICAS with times since the start of the replay, such as " +
		"8h50m-10h=7 for each day, or 8h50m-10h=7/168h for each week")
	parts := cronSyntax.FindStringSubmatch(text)
	if parts == nil {
		return CronWindow{}, errSyntax
	}
	from, fromErr := time.ParseDuration(parts[1])
	until, untilErr := time.ParseDuration(parts[2])
	replicas, replicasErr := strconv.Atoi(parts[3])
	every, everyErr := 24*time.Hour, error(nil)
	if parts[4] != "" {
		every, everyErr = time.ParseDuration(parts[4])
	}
	switch {
	case errors.Join(fromErr, untilErr, replicasErr, everyErr) != nil:
		return CronWindow{}, errSyntax
	case from == until || until < 0 || max(from, until) > every:
		return CronWindow{}, errors.New("its two times must differ, and lie within the period, which is 24h unless given")
	}
	return CronWindow{from, until, every, replicas}, nil
}

// isOpen allows for a window that spans the end of its period, as one over midnight does.
func (w CronWindow) isOpen(at time.Duration) bool {
	at %= w.Every
	if w.Until < w.From {
		return at >= w.From || at < w.Until
	}
	return at >= w.From && at < w.Until
}

// scheduled is the most replicas that a window asks for now.
func (c *cluster) scheduled(windows []CronWindow) (replicas int) {
	for _, w := range windows {
		if w.isOpen(seconds(c.now)) {
			replicas = max(replicas, w.Replicas)
		}
	}
	return replicas
}
