package setup

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// ErrNotWork marks a trigger whose metric is no amount of work, so that no source can stand in for it.
var ErrNotWork = errors.New("inferscale needs a count of jobs")

var (
	// wordStart finds where a capital starts a word, as in CPUUtilization and CpuPercentage.
	wordStart = regexp.MustCompile(`[A-Z][a-z]`)
	// notWorkWord may be any word of a name. notWorkEnding must be its last, so rate_limited_jobs is work.
	notWorkWord = regexp.MustCompile(`(\b|_)(quantile|percentile|dcgm|oldest|(milli)?seconds|bytes|ratio|` +
		`perc|percent(age)?|usage|util(ization)?)(\b|_)`)
	notWorkEnding = regexp.MustCompile(`(\b|_)(i?rate(\d+[smhd])?|per_sec(ond)?|[qr]ps|age|ms|latency|duration|` +
		`(response|wait)_time|p50|p9\d+)\b`)
)

// RefuseNotWork returns ErrNotWork if the metric or query in a key is named like a rate, a time or a resource's use.
func RefuseNotWork(key, metric string) error {
	words := strings.ToLower(wordStart.ReplaceAllString(metric, "_$0"))
	if notWorkWord.MatchString(words) || notWorkEnding.MatchString(words) {
		return fmt.Errorf("its %s names a rate, a time or a resource's use, and %w", key, ErrNotWork)
	}
	return nil
}

// TakenForWork is the note for a trigger that can read any metric.
const TakenForWork = "its value is taken for a count of jobs: if it is a rate, a time or a share, keep KEDA's trigger"

// Worker is the broker's worker that a workload's pods run. Each field is zero where the manifest does not show it.
type Worker struct {
	Program     *Program
	Queues      []string
	Concurrency int
}

// Translation is one of KEDA's triggers on its way to inferscale's keys. An error or a note about it quotes
// no value, which may be a secret.
type Translation struct {
	Type, Name string
	// Given has KEDA's keys that have a value, and have not been dealt with yet.
	Given map[string]string
	// Parameters names those of its TriggerAuthentication.
	Parameters []string
	// Variables has the workload's. A value is "" where the manifest does not show it.
	Variables map[string]string
	Worker    Worker

	// Keys are inferscale's. Renamed maps each of KEDA's keys to the one that takes its place.
	Keys, Renamed map[string]string
	// UsedParameters are those that KEDA's trigger would use as inferscale does.
	UsedParameters []string
	// CountsRunning means that KEDA's target was for running work too.
	CountsRunning bool
	// IsSideKey means that it reads a library's running or postponed jobs, which a trigger on the queue covers.
	// SideOf names that queue, unless all queues share the key.
	IsSideKey bool
	SideOf    string
	// Inert is nil unless KEDA's trigger stays, to be read. It then has that trigger's new values, and "" for a
	// key to remove.
	Inert map[string]string
	// Notes say how the new trigger behaves differently.
	Notes []string
}

// Take deals with KEDA's keys, and returns the value of the first that has one.
func (t *Translation) Take(keys ...string) (value string) {
	for _, key := range keys {
		if value == "" {
			value = t.Given[key]
		}
		delete(t.Given, key)
	}
	return value
}

// Move gives the value of KEDA's key, if it has one, to inferscale's.
func (t *Translation) Move(from, to string) {
	if value := t.Take(from); value != "" {
		t.Keys[to], t.Renamed[from] = value, to
	}
}

// DropIfOff deals with those of KEDA's switches that are off.
func (t *Translation) DropIfOff(keys ...string) {
	for _, key := range keys {
		if on, err := strconv.ParseBool(t.Given[key]); err == nil && !on {
			t.Take(key)
		}
	}
}

// Refuse returns an error if the trigger still has one of these keys.
func (t *Translation) Refuse(keys ...string) error {
	for _, key := range keys {
		if t.Given[key] != "" {
			return fmt.Errorf("inferscale has no counterpart of %.64q here", key)
		}
	}
	return nil
}

// RefuseComma returns an error if the key names a queue that inferscale would take for several.
func (t *Translation) RefuseComma(key string) error {
	if strings.Contains(t.Given[key], ",") {
		return fmt.Errorf("%s has a comma, which would separate two names", key)
	}
	return nil
}
