package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

// maxWait goes with an activation threshold, below which jobs would otherwise wait for ever.
const maxWait = "5m"

// newTrigger is inferscale's trigger for one of KEDA's.
type newTrigger struct {
	*setup.Translation
	// item is KEDA's trigger in the manifest.
	item yamldoc.Value
	// fills are the keys that its TriggerAuthentication gives.
	fills []trigger.Fill
	// traits and needs are those of the keys as they were translated.
	traits trigger.Traits
	needs  setup.Needs
}

// queueTriggers leaves out those that have nothing to do with a queue, and stay as they are.
func (o *Object) queueTriggers() []yamldoc.Value {
	return slices.DeleteFunc(o.spec.Get("triggers").Items(), func(item yamldoc.Value) bool {
		return measuresPods(item) || item.Get("type").Text() == "cron"
	})
}

func measuresPods(item yamldoc.Value) bool {
	kind := item.Get("type").Text()
	return kind == "cpu" || kind == "memory"
}

func (o *Object) planTriggers() error {
	for _, item := range o.queueTriggers() {
		t, err := o.translate(item)
		if err == nil {
			err = o.describe(t)
		}
		if err != nil {
			return fmt.Errorf("the %.32q trigger on line %d: %w", item.Get("type").Text(), item.Line(), err)
		}
		if !o.merge(t) {
			o.triggers = append(o.triggers, t)
		}
	}
	if len(o.triggers) == 1 {
		o.addWorkersQueues(o.triggers[0])
	}
	for _, t := range o.triggers {
		o.Notes = append(o.Notes, t.Notes...)
		o.size(t)
		o.setHolds(t)
	}
	return nil
}

// translate prefers a source that reads the queue by itself. If that would read or log in differently, KEDA's
// trigger stays, and inferscale reads it.
func (o *Object) translate(item yamldoc.Value) (*newTrigger, error) {
	if kind := item.Get("metricType").Text(); kind != "" && kind != "AverageValue" {
		return nil, errors.New("its metricType is not AverageValue, so its target is not the work of one replica")
	}
	t := o.start(item)
	if !o.schema.Replaces(t.Type) {
		return t, o.wrap(t)
	}
	parameters, isKnown := o.Parameters(item)
	if !isKnown {
		return nil, errors.New("its TriggerAuthentication is not in the input: add it, or name its file with --with")
	}
	var cause error
	t.fills, cause = o.schema.Translate(t.Translation, parameters)
	if cause == nil || errors.Is(cause, setup.ErrNotWork) {
		return t, cause
	}
	wrapped := o.start(item)
	wrapped.Keys["queueTarget"] = t.Keys["queueTarget"]
	wrapped.Notes = []string{fmt.Sprintf("the %s trigger stays, and is read through KEDA: %v", t.Type, cause)}
	if err := o.wrap(wrapped); err != nil {
		return nil, fmt.Errorf("%w; and %w", cause, err)
	}
	return wrapped, nil
}

func (o *Object) start(item yamldoc.Value) *newTrigger {
	given := map[string]string{}
	for key, text := range item.Get("metadata").Texts() {
		// KEDA trims each value, and takes an empty one for none.
		if text = strings.TrimSpace(text); text != "" {
			given[key] = text
		}
	}
	return &newTrigger{item: item, Translation: &setup.Translation{
		Type: item.Get("type").Text(), Name: item.Get("name").Text(), Given: given,
		Variables: o.Variables(), Worker: o.Worker(), Keys: map[string]string{}, Renamed: map[string]string{},
	}}
}

func (o *Object) wrap(t *newTrigger) error {
	if o.isJob {
		return errors.New("KEDA serves no ScaledJob's triggers for inferscale to read: use a spare ScaledObject")
	}
	t.Name = cmp.Or(t.Name, o.freeName(t.Type))
	return o.schema.Wrap(t.Translation)
}

// freeName returns a name that no trigger of the object has.
func (o *Object) freeName(base string) string {
	var taken []string
	for _, item := range o.spec.Get("triggers").Items() {
		taken = append(taken, item.Get("name").Text())
	}
	for _, t := range o.triggers {
		taken = append(taken, t.Name)
	}
	return numbered(base, func(name string) bool { return slices.Contains(taken, name) })
}

// numbered returns the first of base, base-2, base-3 and so on that is not taken.
func numbered(base string, isTaken func(string) bool) string {
	name := base
	for number := 2; isTaken(name); number++ {
		name = base + "-" + strconv.Itoa(number)
	}
	return name
}

// describe asks the source what it makes of the keys.
func (o *Object) describe(t *newTrigger) error {
	if !t.item.Get("metadata").IsMapping() || len(t.item.Get("metadata").Fields()) == 0 {
		return errors.New("it has no metadata")
	}
	maps.DeleteFunc(t.Keys, func(_, value string) bool { return value == "" })
	config, err := o.schema.Parse(t.Keys, trigger.InManifest(t.fills...))
	if mistakes, isInvalid := errors.AsType[trigger.Mistakes](err); isInvalid {
		return fmt.Errorf("inferscale would refuse its %s: %s", mistakes[0].Key, mistakes[0].Text)
	}
	t.traits, t.needs = config.Traits, config.Needs()[0]
	return nil
}

// merge adds a trigger's queues to an earlier one that reads the same workers' jobs in the same way. Apart, each
// would count the workers as its own, and only the higher answer would hold.
func (o *Object) merge(t *newTrigger) bool {
	for _, earlier := range o.triggers {
		if t.needs.Program == nil || !maps.Equal(earlier.connection(), t.connection()) {
			continue
		}
		earlier.addQueues(t.needs.Queues)
		for _, key := range []string{"queueTarget", "activationQueueDepth"} {
			if number(t.Keys[key]) < number(earlier.Keys[key]) {
				earlier.Keys[key] = cmp.Or(t.Keys[key], "0")
			}
		}
		o.merged = append(o.merged, t.item)
		o.note("the trigger on line %d joins that on line %d: their jobs are added up, against the lower target",
			t.item.Line(), earlier.item.Line())
		return true
	}
	return false
}

// connection returns all that says where and how a trigger reads, but not which queues.
func (t *newTrigger) connection() map[string]string {
	keys := maps.Clone(t.Keys)
	delete(keys, t.needs.QueueKey)
	delete(keys, "queueTarget")
	delete(keys, "activationQueueDepth")
	keys["authenticationRef"] = t.item.Get("authenticationRef", "name").Text()
	return keys
}

// addQueues returns how many of the queues were new.
func (t *newTrigger) addQueues(queues []string) (added int) {
	for _, queue := range queues {
		if !slices.Contains(t.needs.Queues, queue) {
			t.needs.Queues = append(t.needs.Queues, queue)
			added++
		}
	}
	t.Keys[t.needs.QueueKey] = strings.Join(t.needs.Queues, ",")
	return added
}

func (t *newTrigger) readsWorker() bool {
	return t.Worker.Program != nil && t.needs.Program == t.Worker.Program
}

func (o *Object) addWorkersQueues(t *newTrigger) {
	if !t.readsWorker() {
		return
	}
	if added := t.addQueues(t.Worker.Queues); added > 0 {
		o.note("%s has %d more than KEDA read, from the worker's command", t.needs.QueueKey, added)
	}
}

// size chooses between learned sizing and KEDA's target.
func (o *Object) size(t *newTrigger) {
	if t.needs.Program != nil {
		o.note("it is read as %s's queue, so running jobs count too", t.needs.Program.Title)
	}
	if t.Worker.Concurrency > 0 {
		t.Keys["concurrency"] = strconv.Itoa(t.Worker.Concurrency)
	}
	if o.learn(t) {
		return
	}
	// KEDA's target was for waiting work alone. A ScaledJob's stays, since each Job takes that much and ends.
	if t.traits.SeesRunning && !t.CountsRunning && !o.isJob {
		target := number(t.Keys["queueTarget"]) + float64(max(t.Worker.Concurrency, 1))
		t.Keys["queueTarget"] = strconv.FormatFloat(target, 'f', -1, 64)
	}
}

// learn reports whether the trigger now has learned sizing.
func (o *Object) learn(t *newTrigger) bool {
	switch {
	case o.options.LatencyTarget == 0:
		return false
	case o.isJob:
		o.note("it keeps its target, since a ScaledJob starts a Job for each share of the queue")
		return false
	}
	learned := maps.Clone(t.Keys)
	delete(learned, "queueTarget")
	learned["latencyTarget"] = duration(o.options.LatencyTarget)
	if o.options.ServiceTime > 0 {
		learned["serviceTime"] = duration(o.options.ServiceTime)
	}
	if _, err := o.schema.Parse(learned, trigger.InManifest(t.fills...)); err != nil {
		o.note("it keeps its target: for learned sizing its source needs --service-time, since it cannot time jobs")
		return false
	}
	if t.Worker.Concurrency == 0 {
		o.note("a replica is taken to run one job at a time: if it runs more, set concurrency")
	}
	t.Keys = learned
	return true
}

// setHolds moves the waits of KEDA and the HPA into the trigger, and keeps jobs from being stranded.
func (o *Object) setHolds(t *newTrigger) {
	if depth := number(t.Keys["activationQueueDepth"]); depth >= 1 {
		t.Keys["activationMaxWait"] = maxWait
		o.note("jobs below the activation threshold now wake it after %s", maxWait)
	}
	if o.isJob {
		return
	}
	window, hasWindow := o.spec.Get(downWindow...).Count()
	cooldown, hasCooldown := o.spec.Get("cooldownPeriod").Count()
	hasCooldown = hasCooldown && o.reachesZero()
	if !hasCooldown && !hasWindow {
		return
	}
	// Where running jobs are unseen, only these waits keep their pods. So one that was left out counts too.
	if !t.traits.SeesRunning && !hasWindow {
		window = kedaapi.DefaultDownWindowSeconds
	}
	switch {
	case !o.reachesZero():
		cooldown = 0
	case !t.traits.SeesRunning && !hasCooldown:
		cooldown = kedaapi.DefaultCooldownSeconds
	}
	t.Keys["scaleDownCooldown"] = duration(time.Duration(max(window, cooldown)) * time.Second)
}

func (o *Object) reachesZero() bool {
	minimum, _ := o.spec.Get("minReplicaCount").Count()
	idle, hasIdle := o.spec.Get("idleReplicaCount").Count()
	return minimum == 0 || hasIdle && idle == 0
}

// number takes a key that has been validated, and is 0 for one that is left out.
func number(text string) float64 {
	value, _ := trigger.ParseNumber(text)
	return value
}

// duration writes 5m in place of 5m0s.
func duration(d time.Duration) string {
	text := strings.Replace(d.String(), "m0s", "m", 1)
	return strings.Replace(text, "h0m", "h", 1)
}
