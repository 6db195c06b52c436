package prometheus

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/fair"
	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/trigger"
)

const rereadConfigAfter = 10 * time.Minute

var scrapeIntervalLine = regexp.MustCompile(`(?m)^[ -]*scrape_interval: (\w+)$`)

// serverKey holds all that decides what a server will answer, the tenant included, so that a trigger
// never sees a result that it could not have fetched itself.
type serverKey struct {
	url    trigger.Secret
	access connect.Access
}

// server is what the triggers with one serverKey share, in whichever namespace.
type server struct {
	base   *url.URL
	client connect.Client
	// timeout is zero for the default.
	timeout time.Duration
	// queries is by PromQL text.
	queries        *poll.Pool[string, answer]
	scrapeInterval *poll.Pool[struct{}, scrapeIntervals]
}

func newServer(key serverKey, network *netguard.Guard, poller *poll.Poller) *server {
	base, _ := url.Parse(string(key.url)) // It has been validated.
	return &server{
		timeout:        key.access.Timeout,
		base:           base,
		client:         connect.NewConnector(network, keyNames(), key.access).ToHost(base.Host),
		queries:        poll.NewPool[string, answer](poller),
		scrapeInterval: poll.NewPool[struct{}, scrapeIntervals](poller),
	}
}

func (s *server) Close() { s.client.Close() }

func (s *server) newAPIClient(memory *fair.Account) *apiClient {
	return &apiClient{base: s.base, http: s.client.Charging(memory)}
}

// scrapeIntervals covers all jobs, since a query does not say which ones it reads. Both are zero for a
// server that does not show its configuration, such as Thanos.
type scrapeIntervals struct{ shortest, longest time.Duration }

// openScrapeInterval polls how often the server's data can change.
func (s *server) openScrapeInterval(namespace string) *poll.Poll[scrapeIntervals] {
	return s.scrapeInterval.Open(namespace, struct{}{}, func() poll.Fetcher[scrapeIntervals] {
		return poll.Fetcher[scrapeIntervals]{Fetch: s.fetchScrapeIntervals}
	})
}

func (s *server) fetchScrapeIntervals(ctx context.Context, memory *fair.Account) (scrapeIntervals, error) {
	config, err := v1.NewAPI(s.newAPIClient(memory)).Config(ctx)
	// An error is tried again within seconds, which a refusal does not deserve.
	if exchange, ok := errors.AsType[exchangeError](err); ok && exchange.transient {
		return scrapeIntervals{}, exchange
	}
	var intervals []time.Duration
	for _, match := range scrapeIntervalLine.FindAllStringSubmatch(config.YAML, -1) {
		interval, err := model.ParseDuration(match[1])
		if err == nil && interval > 0 {
			intervals = append(intervals, time.Duration(interval))
		}
	}
	if len(intervals) == 0 {
		return scrapeIntervals{}, nil
	}
	return scrapeIntervals{shortest: slices.Min(intervals), longest: slices.Max(intervals)}, nil
}

// answer is the outcome of a query that ran.
type answer struct {
	// series has each value by its labels. A scalar has no labels.
	series map[model.Fingerprint]float64
	// partial means that the server warned of missing data.
	partial bool
}

func (s *server) openQuery(namespace, text string) *poll.Poll[answer] {
	run := func(ctx context.Context, memory *fair.Account) (answer, error) {
		client := s.newAPIClient(memory)
		// The zero time leaves "now" to the server, whose clock stamped the samples.
		value, warnings, err := v1.NewAPI(client).Query(ctx, text, time.Time{}, v1.WithTimeout(cmp.Or(s.timeout, connect.DefaultTimeout)))
		if err != nil {
			return answer{}, explain(err)
		}
		result, err := answerOf(value)
		result.partial = client.wasPartial() || slices.ContainsFunc(warnings, warnsOfMissingData)
		return result, err
	}
	return s.queries.Open(namespace, text, func() poll.Fetcher[answer] {
		return poll.Fetcher[answer]{Fetch: run, Timeout: s.timeout}
	})
}

// warnsOfMissingData is true of a warning from a store that failed, and false of a remark on the query.
func warnsOfMissingData(warning string) bool { return !strings.HasPrefix(warning, "PromQL ") }

// answerOf checks timestamps because the library decodes a missing value as zero.
func answerOf(value model.Value) (answer, error) {
	switch result := value.(type) {
	case *model.Scalar:
		if result.Timestamp != 0 {
			return answer{series: map[model.Fingerprint]float64{0: float64(result.Value)}}, nil
		}
	case model.Vector:
		return answerOfVector(result)
	case model.Matrix:
		return answer{}, errors.New("the result is a range of samples: " +
			"reduce it to a number, as with max_over_time(...)")
	}
	return answer{}, errNotPrometheus
}

func answerOfVector(vector model.Vector) (answer, error) {
	series := make(map[model.Fingerprint]float64, len(vector))
	for _, sample := range vector {
		switch {
		case sample != nil && sample.Histogram != nil:
			return answer{}, errors.New("the result is a histogram: " +
				"reduce it to a number, as with histogram_quantile(0.99, ...)")
		case sample == nil || sample.Timestamp == 0:
			return answer{}, errNotPrometheus
		}
		series[sample.Metric.Fingerprint()] = float64(sample.Value)
	}
	if len(series) < len(vector) {
		return answer{}, errors.New("the result has several series with the same labels: aggregate them")
	}
	return answer{series: series}, nil
}
