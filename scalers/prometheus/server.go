package prometheus

import (
	"context"
	"errors"
	"fmt"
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

const (
	// usualScrapeInterval stands in for a server that does not show its configuration, such as Thanos.
	usualScrapeInterval = 15 * time.Second
	// longestScrapeInterval bounds the delay that queries add to a server that scrapes rarely.
	longestScrapeInterval = time.Minute
	rereadConfigAfter     = 10 * time.Minute
)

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
	// queries is by PromQL text.
	queries        *poll.Pool[string, answer]
	scrapeInterval *poll.Pool[struct{}, time.Duration]
}

func newServer(key serverKey, network *netguard.Guard, poller *poll.Poller) *server {
	base, _ := url.Parse(string(key.url)) // It has been validated.
	return &server{
		base:           base,
		client:         connect.NewConnector(network, keyNames(), key.access).ToHost(base.Host),
		queries:        poll.NewPool[string, answer](poller),
		scrapeInterval: poll.NewPool[struct{}, time.Duration](poller),
	}
}

func (s *server) Close() { s.client.Close() }

func (s *server) api(memory *fair.Account) v1.API {
	return v1.NewAPI(apiClient{base: s.base, http: s.client.Charging(memory)})
}

// openScrapeInterval polls how often the server's data can change.
func (s *server) openScrapeInterval(namespace string) *poll.Poll[time.Duration] {
	return s.scrapeInterval.Open(namespace, struct{}{}, func() poll.Fetcher[time.Duration] {
		return poll.Fetcher[time.Duration]{Fetch: s.fetchScrapeInterval}
	})
}

// fetchScrapeInterval takes the shortest of all jobs, since a query does not say which ones it reads.
func (s *server) fetchScrapeInterval(ctx context.Context, memory *fair.Account) (time.Duration, error) {
	config, err := s.api(memory).Config(ctx)
	// An error is tried again within seconds, which a refusal does not deserve.
	if exchange, ok := errors.AsType[exchangeError](err); ok && exchange.transient {
		return 0, exchange
	}
	var intervals []time.Duration
	for _, match := range scrapeIntervalLine.FindAllStringSubmatch(config.YAML, -1) {
		interval, err := model.ParseDuration(match[1])
		if err == nil && interval > 0 {
			intervals = append(intervals, time.Duration(interval))
		}
	}
	if len(intervals) == 0 {
		return usualScrapeInterval, nil
	}
	return min(slices.Min(intervals), longestScrapeInterval), nil
}

// answer is the outcome of a query that ran.
type answer struct {
	number float64
	empty  bool
	// partial means that the server warned of missing data.
	partial bool
}

func (s *server) openQuery(namespace, text string) *poll.Poll[answer] {
	run := func(ctx context.Context, memory *fair.Account) (answer, error) {
		// The zero time leaves "now" to the server, whose clock stamped the samples.
		value, warnings, err := s.api(memory).Query(ctx, text, time.Time{}, v1.WithTimeout(queryTimeout))
		if err != nil {
			return answer{}, explain(err)
		}
		result, err := answerOf(value)
		result.partial = slices.ContainsFunc(warnings, warnsOfMissingData)
		return result, err
	}
	return s.queries.Open(namespace, text, func() poll.Fetcher[answer] { return poll.Fetcher[answer]{Fetch: run} })
}

// warnsOfMissingData is true of a warning from a store that failed, and false of a remark on the query.
func warnsOfMissingData(warning string) bool { return !strings.HasPrefix(warning, "PromQL ") }

// answerOf checks timestamps because the library decodes a missing value as zero.
func answerOf(value model.Value) (answer, error) {
	switch result := value.(type) {
	case *model.Scalar:
		if result.Timestamp != 0 {
			return answer{number: float64(result.Value)}, nil
		}
	case model.Vector:
		return answerOfVector(result)
	case model.Matrix:
		return answer{}, errors.New("the result is a range of samples: " +
			"reduce it to a number, as with max_over_time(...)")
	}
	return answer{}, errNotPrometheus
}

func answerOfVector(series model.Vector) (answer, error) {
	switch {
	case len(series) == 0:
		return answer{empty: true}, nil
	case len(series) > 1:
		return answer{}, fmt.Errorf("the result has %d series: "+
			"aggregate them into one, as with sum(...) or max(...)", len(series))
	case series[0] != nil && series[0].Histogram != nil:
		return answer{}, errors.New("the result is a histogram: " +
			"reduce it to a number, as with histogram_quantile(0.99, ...)")
	case series[0] == nil || series[0].Timestamp == 0:
		return answer{}, errNotPrometheus
	}
	return answer{number: float64(series[0].Value)}, nil
}
