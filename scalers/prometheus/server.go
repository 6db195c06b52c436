package prometheus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/inferscale/inferscale/internal/refresh"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	// usualInterval stands in for a server that does not show its configuration, such as Thanos.
	usualInterval   = 15 * time.Second
	longestInterval = time.Minute
	rereadConfig    = 10 * time.Minute
)

var scrapeIntervalLine = regexp.MustCompile(`(?m)^[ -]*scrape_interval: (\w+)$`)

// serverKey holds all that decides what a server will answer, so that a trigger never sees a result
// that it could not have fetched itself.
type serverKey struct {
	url, token trigger.Secret
	ca         string
}

type server struct {
	api       v1.API
	transport *transport
	timing    refresh.Timing
	interval  *refresh.Value[time.Duration]
	queries   source.Shared[string, *refresh.Value[answer]]
}

// answer is the outcome of a query that ran.
type answer struct {
	number float64
	empty  bool
	// partial means that the server warned of missing data.
	partial bool
}

func newServer(network *netguard.Guard, key serverKey, timing refresh.Timing) *server {
	s := &server{transport: newTransport(network, key), timing: timing}
	client, _ := api.NewClient(api.Config{Address: string(key.url), Client: s.transport.client()}) // The URL has been validated.
	s.api = v1.NewAPI(client)
	s.interval = refresh.New(timing, s.findInterval)
	return s
}

func (s *server) Close() {
	s.interval.Close()
	s.transport.close()
}

// scrapeInterval is how often the server's data can change. It never waits for the server.
func (s *server) scrapeInterval(now time.Time) time.Duration {
	s.interval.Refresh(now, rereadConfig)
	return cmp.Or(s.interval.Latest().Value, usualInterval)
}

// findInterval takes the shortest of all jobs, since a query does not say which ones it reads.
func (s *server) findInterval(ctx context.Context) (time.Duration, error) {
	config, err := s.api.Config(ctx)
	if err != nil {
		if status := statusOf(err); status/100 == 5 || errors.As(err, new(*url.Error)) {
			return 0, errors.New("the server is away") // A failure is tried again soon; a refusal is not.
		}
		return usualInterval, nil
	}
	var intervals []time.Duration
	for _, match := range scrapeIntervalLine.FindAllStringSubmatch(config.YAML, -1) {
		if interval, err := model.ParseDuration(match[1]); err == nil && interval > 0 {
			intervals = append(intervals, min(time.Duration(interval), longestInterval))
		}
	}
	if len(intervals) == 0 {
		return usualInterval, nil
	}
	return slices.Min(intervals), nil
}

func (s *server) acquire(text string) (*refresh.Value[answer], func()) {
	return s.queries.Acquire(text, func() *refresh.Value[answer] {
		return refresh.New(s.timing, func(ctx context.Context) (answer, error) {
			// The zero time leaves "now" to the server, whose clock stamped the samples.
			value, warnings, err := s.api.Query(ctx, text, time.Time{}, v1.WithTimeout(queryTimeout))
			if err != nil {
				return answer{}, explain(ctx, err)
			}
			result, err := answerOf(value)
			// Remarks on the query itself start like this; the others come from a store that failed.
			result.partial = slices.ContainsFunc(warnings, func(w string) bool { return !strings.HasPrefix(w, "PromQL ") })
			return result, err
		})
	})
}

// answerOf checks timestamps because the client decodes a missing value as zero.
func answerOf(value model.Value) (answer, error) {
	switch result := value.(type) {
	case *model.Scalar:
		if result.Timestamp != 0 {
			return answer{number: float64(result.Value)}, nil
		}
	case model.Vector:
		switch {
		case len(result) == 0:
			return answer{empty: true}, nil
		case len(result) > 1:
			return answer{}, fmt.Errorf("the result has %d series: aggregate them into one, as with sum(...) or max(...)", len(result))
		case result[0] == nil:
		case result[0].Histogram != nil:
			return answer{}, errors.New("the result is a histogram: reduce it to a number, as with histogram_quantile(0.99, ...)")
		case result[0].Timestamp != 0:
			return answer{number: float64(result[0].Value)}, nil
		}
	case model.Matrix:
		return answer{}, errors.New("the result is a range of samples: reduce it to a number, as with max_over_time(...)")
	}
	return answer{}, errNotPrometheus
}
