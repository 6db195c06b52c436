package keda

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/source"
)

// rereadEventsAfter spaces out the lists of events during an outage.
const rereadEventsAfter = 5 * time.Second

// brokerIsUp ends the advice for every failure that may be an outage.
const brokerIsUp = "the broker is up, and that KEDA's operator can reach it"

// causes turn KEDA's errors into words of our own, since those may quote a connection string. The first match counts.
var causes = []struct {
	pattern *regexp.Regexp
	words   string
}{
	{
		regexp.MustCompile(`(?i)error parsing \S+( \S+)? metadata|missing required parameter|error resolving`),
		"it refuses the settings of one of the object's triggers: correct the metadata or the TriggerAuthentication",
	},
	{
		regexp.MustCompile(`(?i)x509:|tls:`),
		"the TLS handshake with the broker fails: check the certificates in the trigger's TriggerAuthentication",
	},
	{
		regexp.MustCompile(`(?i)access.?(denied|refused)|not authorized|unauthorized|forbidden|authentication failed|` +
			`NOAUTH|WRONGPASS|InvalidClientTokenId|retrieve credentials|refresh cached credentials|StatusCode: 40[13]`),
		"access is denied: check the credentials in the trigger's TriggerAuthentication, and their right to the queue",
	},
	{
		regexp.MustCompile(`(?i)no such host`),
		"the broker's name does not resolve: correct it, and write a Service as name.namespace",
	},
	{
		regexp.MustCompile(`(?i)connection (refused|reset)|out of available brokers|no route to host|` +
			`i/o timeout|deadline exceeded`),
		"there is no reply: check that " + brokerIsUp,
	},
	{
		regexp.MustCompile(`(?i)group id does not exist`),
		"the consumer group does not exist: correct its name, or run one worker once to create it",
	},
	{
		regexp.MustCompile(`(?i)(queue|topic|stream|consumer|subscription).*(not.found|does ?n[o']t exist)|` +
			`NonExistent`),
		"the queue or its consumer does not exist: create it, or correct its name in the trigger",
	},
}

// causeOf returns "" for a text that it does not know.
func causeOf(text string) string {
	for _, cause := range causes {
		if cause.pattern.MatchString(text) {
			return cause.words
		}
	}
	return ""
}

// explain gives a cause and a fix. KEDA's reply has the cause only if it could not build its clients.
// Otherwise it may be in an event, once KEDA's own loop has met the failure too.
//
// KEDA keeps one error for each version of an object, the first to arrive. If our trigger is in the same object,
// that can be our own error, and then only the operator's log has the cause. Failing slowly to lose that race is
// unsafe: KEDA takes a call for inactive if another trigger's failure closes its clients meanwhile.
func (f *fetcher) explain(ctx context.Context, failure *source.KEDAError) string {
	// KEDA also says this if it rebuilds its clients during the read, so it means little without a pause.
	isUnmatched := strings.Contains(failure.Text, "no matching metrics found")
	if isUnmatched && f.plan.paused {
		return "it was edited while paused: " + resume
	}
	// These two replies hold only the metric's name, in which a queue's name could match a pattern.
	if !isUnmatched && !strings.HasSuffix(failure.Text, "encountered error") {
		if cause := causeOf(failure.Text); cause != "" {
			return cause
		}
	}
	if cause := f.causeInEvents(ctx); cause != "" {
		return cause
	}
	return "the log of KEDA's operator has the cause: check that the queue exists, that the credentials may read it, " +
		"that " + brokerIsUp
}

// events is what KEDA's events have said since the last good reading.
type events struct {
	since, readAt time.Time
	cause         string
}

// causeInEvents returns "" if they have none, or cannot be read.
func (f *fetcher) causeInEvents(ctx context.Context) string {
	e := &f.events
	if time.Since(e.readAt) < rereadEventsAfter || f.budget.wait(ctx) != nil {
		return e.cause
	}
	e.readAt = time.Now()
	failures, err := f.objects.Failures(ctx, f.plan.object)
	if err != nil {
		return e.cause
	}
	for _, failure := range failures {
		// KEDA also records the errors of external scalers, among which are our own words.
		if failure.At.Before(e.since.Truncate(time.Second)) || strings.Contains(failure.Text, "rpc error") {
			continue
		}
		e.cause = causeOf(failure.Text)
		break
	}
	return e.cause
}
