package pods

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/inferscale/inferscale/internal/pause"
	"github.com/inferscale/inferscale/internal/scrape"
	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

// scrapeTimeout is longer than a read's, since an overloaded server is slow just when its answer
// matters most.
const scrapeTimeout = 5 * time.Second

var errVanished = errors.New("its metrics vanished while it kept answering: check the server's log, or restart the pod")

// scraper is what the pods of one trigger share. It does not change.
type scraper struct {
	schedule *schedule
	preset   *modelserver.Preset
	reader   *modelserver.Reader
	latency  modelserver.Latency
	path     string
	// longestGap is how far back a scrape's growth may reach and still pass for recent.
	longestGap time.Duration
}

func newScraper(schedule *schedule, config *trigger.Config) *scraper {
	s := &scraper{schedule: schedule, preset: settingsOf(config).Preset(), path: settingsOf(config).Path}
	s.longestGap = schedule.interval + max(config.Latency.Window, time.Minute)
	if config.LatencySource == name {
		s.latency = s.preset.Request
		if config.Latency.Kind == trigger.LatencyFirstToken {
			s.latency = s.preset.FirstToken
		}
	}
	s.reader = modelserver.NewReader(s.preset, settingsOf(config).Model, s.latency)
	if s.preset.ModelParameter != "" && settingsOf(config).Model != "" {
		separator := "?"
		if strings.Contains(s.path, "?") {
			separator = "&"
		}
		s.path += separator + url.Values{s.preset.ModelParameter: {settingsOf(config).Model}}.Encode()
	}
	return s
}

// result is the outcome of one scrape.
type result struct {
	began, ended time.Time
	// answered means that the pod served a page, whatever was on it.
	answered bool
	faults   modelserver.Faults
	gauges
	summaries modelserver.Range

	seesRunning, seesCompleted, occupied, canFreeze, overlap bool
}

type gauges struct{ waiting, running, memory float64 }

// target is one pod's scraping loop.
type target struct {
	*scraper
	client *scrape.Client
	// tried is closed when the first scrape has ended.
	tried chan struct{}

	// These three belong to the loop. used means that the server has shown its series since it was
	// last down.
	history          history
	identified, used bool

	mu     sync.Mutex
	latest result
	// untaken adds up until a read takes it, so none is lost or repeated when scrapes and reads
	// fall out of step.
	untaken growth
}

func (t *target) take() (result, growth) {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken := t.untaken
	t.untaken = growth{}
	return t.latest, taken
}

// loop scrapes at once and then at the pod's place in each interval.
func (t *target) loop(ctx context.Context) {
	defer t.client.Close()
	offset := t.schedule.newOffset()
	scrapeOnce := func() { t.scrape(ctx) }
	t.schedule.run(ctx, scrapeOnce)
	close(t.tried)
	for pause.For(ctx, t.schedule.untilNext(offset)) == nil {
		t.schedule.run(ctx, scrapeOnce)
	}
}

func (t *target) scrape(ctx context.Context) {
	began := time.Now()
	latest, grown, err := t.attempt(ctx)
	if err != nil {
		// After any other fault, the next answer may come from a new process.
		if !errors.Is(err, errVanished) {
			t.identified, t.used = false, false
		}
		latest = result{faults: modelserver.AllFaults(err)}
	}
	latest.began, latest.ended = began, time.Now()

	t.mu.Lock()
	defer t.mu.Unlock()
	t.latest = latest
	t.untaken.add(grown)
}

func (t *target) attempt(ctx context.Context) (latest result, grown growth, err error) {
	defer func() {
		// The panic's value is not shown, since it may hold text of the reply.
		if recover() != nil {
			err = errors.New("the scrape panicked: report this as a bug in inferscale")
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	reading, err := t.fetch(ctx)
	if err != nil {
		return result{}, growth{}, err
	}
	if reading.Unused && t.used {
		return result{}, growth{}, errVanished
	}
	t.used = !reading.Unused
	if reading.Unused || time.Since(t.history.readAt) > t.longestGap {
		t.history = history{}
	}
	latest, grown = t.history.advance(reading, t.preset.TimeUnit, time.Now())
	return latest, grown, nil
}

func (t *target) fetch(ctx context.Context) (modelserver.Reading, error) {
	page, err := t.client.Metrics(ctx, t.path, t.reader.Parser())
	empty := errors.Is(err, promtext.ErrEmpty)
	if (err == nil || empty) && t.reader.Blank(page) && t.identify(ctx) {
		return t.reader.Unused(), nil
	}
	status, refused := errors.AsType[scrape.StatusError](err)
	switch {
	case err == nil:
		return t.reader.Read(page), nil
	case empty:
		err = fmt.Errorf("the reply holds no metrics: %s", t.preset.Fix)
	case refused && status.Denied():
		err = fmt.Errorf("HTTP status %d: set podTokenFromEnv to a variable with a token that the server accepts", int(status))
	case refused && status.Absent():
		err = fmt.Errorf("HTTP status %d: %s", int(status), t.preset.Fix)
	}
	return modelserver.Reading{}, err
}

// identify asks a server with a blank page what it is. On any path but its own, a blank page is
// more likely a health check's.
func (t *target) identify(ctx context.Context) bool {
	lazy := t.preset.Lazy
	if !t.identified && t.path == t.preset.Path {
		t.identified = slices.ContainsFunc(lazy.IdentityPaths, func(path string) bool {
			return t.client.Mentions(ctx, path, lazy.IdentityMark)
		})
	}
	return t.identified
}
