package keda

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/trigger"
)

const name trigger.Source = "keda"

const (
	waitingKey = "kedaWaiting"
	totalKey   = "kedaTotal"
	objectKey  = "kedaScaledObject"

	// maxTriggers limits each key's list, since triggers are read one after another.
	maxTriggers = 8
	maxInterval = 5 * time.Minute
)

// Kind is the source's registration.
func Kind() source.Kind {
	return source.Kind{New: newSource, Declaration: trigger.Declaration{
		Name: name, Title: "KEDA's own triggers", Gives: trigger.GivesQueue,
		NewSettings:  func() trigger.Settings { return new(settings) },
		Placeholders: placeholders,
		Translate:    translate,
	}}
}

func placeholders(metadata map[string]string) map[string]string {
	if metadata[waitingKey] != "" {
		return nil
	}
	return map[string]string{totalKey: "simulated"}
}

// settings holds the values of the source's keys.
type settings struct {
	// Waiting and Total name triggers. One of the lists may be empty.
	Waiting, Total []string
	// Object is "" for the trigger's own.
	Object string
	// Interval is zero when it is left to the triggers' types.
	Interval time.Duration
}

func (s *settings) Keys() []trigger.Key {
	return []trigger.Key{
		{
			Name: totalKey, Set: trigger.Into(&s.Total, parseTriggerNames),
			Doc: "The `name` of a KEDA trigger that counts waiting plus running work. " +
				"Several, separated by commas, are added up.",
		},
		{
			Name: waitingKey, Set: trigger.Into(&s.Waiting, parseTriggerNames),
			Doc: "The same for waiting work alone. `queueSource: keda` requires one of the two, or both.",
		},
		{
			Name: objectKey, DefaultDoc: "this one", Set: trigger.Into(&s.Object, parseObjectName),
			Doc: "The ScaledObject, in the same namespace, that holds those triggers.",
		},
		{
			Name: "kedaInterval", DefaultDoc: "`1s`, or `5s` for Service Bus",
			Set: trigger.Into(&s.Interval, parseInterval),
			Doc: "The time between two readings, at most `5m`.",
		},
	}
}

func parseTriggerNames(text string) ([]string, error) { return trigger.SplitList(text, maxTriggers) }

func parseObjectName(text string) (string, error) {
	if !isObjectName(text) {
		return "", errors.New("not the name of a ScaledObject: write up to 63 lowercase letters, digits, " +
			"'-' and '.', without a namespace")
	}
	return text, nil
}

// isObjectName also asks for a label's value, which is how KEDA takes the name.
func isObjectName(text string) bool {
	return len(validation.IsDNS1123Subdomain(text)) == 0 && len(validation.IsValidLabelValue(text)) == 0
}

func parseInterval(text string) (time.Duration, error) {
	interval, err := trigger.ParsePositiveDuration(text)
	if err == nil && interval > maxInterval {
		return 0, errors.New("too long: write 5m or less")
	}
	return interval, err
}

func (s *settings) Validate(p *trigger.Parser) {
	if !p.Given(waitingKey) && !p.Failed(waitingKey) {
		p.Require(totalKey, "set it to the name of a KEDA trigger that counts waiting plus running work, "+
			"or set "+waitingKey+" to one that counts waiting work")
	}
	if slices.ContainsFunc(s.Waiting, func(name string) bool { return slices.Contains(s.Total, name) }) {
		p.Fail(waitingKey, "names a trigger that %s names too: keep it in the key that says what it counts", totalKey)
	}
}

func (s *settings) Traits() trigger.Traits {
	return trigger.Traits{
		SeesRunning:    len(s.Total) > 0,
		AssumesRunning: len(s.Waiting) == 0,
		ToSeeRunning:   "Add " + totalKey + ", with a trigger that counts running work too.",
	}
}

func (s *settings) Work() string { return fmt.Sprintf("%q %q %q", s.Object, s.Waiting, s.Total) }
