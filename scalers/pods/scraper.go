package pods

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/source/connect"
	"github.com/inferscale/inferscale/internal/source/poll"
	"github.com/inferscale/inferscale/internal/source/promtext"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/scalers/pods/internal/modelserver"
)

const (
	// maxIdentityBytes is far more than a server's description of itself. A longer reply is something else.
	maxIdentityBytes = 64 << 10
	// stateTimeout leaves most of a scrape's time for the metrics. The state page waits for no engine.
	stateTimeout = time.Second
)

var errVanished = errors.New("its metrics vanished while it kept answering: check the server's log, or restart the pod")

// scraper says how to scrape the pods of one trigger. It does not change.
type scraper struct {
	preset *modelserver.Preset
	reader *modelserver.Reader
	// latency is zero if the trigger reads none from pods.
	latency modelserver.Latency
	path    string
	// statePath tells whether the server sleeps. It is empty for one that never does.
	statePath string
	usesTLS   bool
}

func newScraper(config *trigger.Config) *scraper {
	settings := settingsOf(config)
	s := &scraper{preset: settings.preset(), path: settings.path, usesTLS: settings.access.TLS.On}
	if config.LatencySource == name {
		s.latency = latencyOfKind(s.preset, config.Latency.Kind)
	}
	var engine *modelserver.EngineRequest
	if config.ReadsEngines() {
		engine = &modelserver.EngineRequest{PerToken: config.Engine.PerToken > 0}
	}
	s.reader = modelserver.NewReader(s.preset, settings.model, s.latency, engine)
	if s.preset.ModelParameter != "" {
		s.path = s.askForModel(settings.model)
	}
	if statePath := s.preset.OnDemand.StatePath; statePath != "" && strings.Contains(s.path, s.preset.Path) {
		// This keeps the prefix and the query of podPath.
		s.statePath = strings.Replace(s.path, s.preset.Path, statePath, 1)
	}
	return s
}

func latencyOfKind(preset *modelserver.Preset, kind trigger.LatencyKind) modelserver.Latency {
	switch kind {
	case trigger.LatencyFirstToken:
		return preset.FirstToken
	case trigger.LatencyPerToken:
		return preset.PerToken
	default:
		return preset.Request
	}
}

// askForModel returns the path that asks about a model without loading it. podPath may name the model too.
func (s *scraper) askForModel(model string) string {
	path, parameter := s.path, s.preset.ModelParameter
	if model != "" {
		path = withQuery(path, url.Values{parameter: {model}}.Encode())
	}
	if strings.Contains(path, parameter+"=") {
		path = withQuery(path, s.preset.OnDemand.NoLoadQuery)
	}
	return path
}

func withQuery(path, query string) string {
	if strings.Contains(path, "?") {
		return path + "&" + query
	}
	return path + "?" + query
}

// newFetch returns the function that scrapes one pod.
func (s *scraper) newFetch() poll.HTTPFetch[*modelserver.Reading] {
	server := &serverProcess{scraper: s}
	return server.scrape
}

// serverProcess is what the scrapes of one pod know of its server since that was last down.
type serverProcess struct {
	*scraper
	// identified means that it has said that it is the preset's kind of server.
	identified bool
	// hadSeries means that it has shown its series, so a blank page no longer means that it is new.
	hadSeries bool
	// wasBusy means that its last page showed work, so it cannot have fallen asleep.
	wasBusy bool
}

func (p *serverProcess) scrape(ctx context.Context, client connect.Client) (*modelserver.Reading, error) {
	if !p.wasBusy && p.isAsleep(ctx, client) {
		return new(p.reader.Unused()), nil
	}
	reading, err := p.read(ctx, client)
	p.wasBusy = reading.Waiting+reading.Running > 0
	if p.isNotLoaded(err) {
		return new(p.reader.Unused()), nil
	}
	if err != nil {
		// The next answer may come from a new process.
		p.identified, p.hadSeries = false, false
		return nil, err
	}
	if reading.Unused && p.hadSeries {
		return nil, errVanished
	}
	p.hadSeries = !reading.Unused
	return &reading, nil
}

func (p *serverProcess) read(ctx context.Context, client connect.Client) (modelserver.Reading, error) {
	page, err := client.Metrics(ctx, p.path, p.reader.Parser())
	answered := err == nil || errors.Is(err, promtext.ErrEmpty)
	if answered && p.reader.Blank(page) {
		p.identified = p.identified || p.identify(ctx, client)
		if p.identified {
			return p.reader.Unused(), nil
		}
	}
	if err != nil {
		return modelserver.Reading{}, p.withPresetFix(err)
	}
	return p.reader.Read(page), nil
}

func (s *scraper) isAsleep(ctx context.Context, client connect.Client) bool {
	if s.statePath == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	reply, err := client.Get(ctx, s.statePath, "application/json")
	return err == nil && bytes.Contains(reply.Body, []byte(s.preset.OnDemand.AsleepMark))
}

// isNotLoaded tells a router's model that is not loaded from one that it does not know.
func (s *scraper) isNotLoaded(err error) bool {
	status, isStatus := errors.AsType[connect.StatusError](err)
	mark := s.preset.OnDemand.NotLoadedMark
	return isStatus && mark != "" && status.Mentions(mark)
}

// identify asks a server with a blank page what it is.
func (s *scraper) identify(ctx context.Context, client connect.Client) bool {
	// On any path but the server's own, a blank page is more likely a health check's.
	if s.path != s.preset.Path {
		return false
	}
	mark := []byte(s.preset.Lazy.IdentityMark)
	for _, path := range s.preset.Lazy.IdentityPaths {
		reply, err := client.Get(ctx, path, "application/json")
		if err == nil && len(reply.Body) <= maxIdentityBytes && bytes.Contains(reply.Body, mark) {
			return true
		}
	}
	return false
}

// withPresetFix gives the server's own advice where it answers and has no metrics.
func (s *scraper) withPresetFix(err error) error {
	if errors.Is(err, promtext.ErrEmpty) {
		return fmt.Errorf("the reply holds no metrics: %s", s.preset.Fix)
	}
	status, isStatus := errors.AsType[connect.StatusError](err)
	if !isStatus || !status.Absent() {
		return keyNames.WithTimeoutFix(err)
	}
	status.Fix = s.preset.Fix
	if status.Code == http.StatusBadRequest && !s.usesTLS {
		status.Fix += "; if the port serves TLS, " + keyNames.TurnTLSOn
	}
	return status
}
