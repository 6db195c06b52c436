package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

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
	var sides []*newTrigger
	for _, item := range o.queueTriggers() {
		t, err := o.translate(item)
		if err == nil {
			err = o.describe(t)
		}
		if err != nil {
			return fmt.Errorf("the %.32q trigger on line %d: %w", item.Get("type").Text(), item.Line(), err)
		}
		if t.IsSideKey {
			sides = append(sides, t)
		} else if !o.merge(t) {
			o.triggers = append(o.triggers, t)
		}
	}
	for _, side := range sides {
		if err := o.fold(side); err != nil {
			return err
		}
	}
	calculation := cmp.Or(o.spec.Get("scalingStrategy", "multipleScalersCalculation").Text(), "max")
	isOneSum := len(o.triggers) == 1 && (len(o.merged) == 0 || calculation == "sum")
	if calculation != "max" && !isOneSum {
		return errors.New("its multipleScalersCalculation is not max, and inferscale's answers cannot be combined so")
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
	fields := item.Get("metadata").InOrder()
	if len(fields) == 0 {
		return nil, errors.New("it has no metadata")
	}
	for _, field := range fields {
		if field.Present() && !field.IsScalar() && field.Key() != "<<" {
			return nil, fmt.Errorf("%.64q is a list or a map: quote it, or render the template first", field.Key())
		}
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

// metadataOf reads a trigger's keys as KEDA does: it trims each value, and takes an empty one for none.
func metadataOf(item yamldoc.Value) map[string]string {
	metadata := map[string]string{}
	for key, text := range item.Get("metadata").Texts() {
		if text = strings.TrimSpace(text); text != "" {
			metadata[key] = text
		}
	}
	return metadata
}

func (o *Object) start(item yamldoc.Value) *newTrigger {
	return &newTrigger{item: item, Translation: &setup.Translation{
		Type: item.Get("type").Text(), Name: item.Get("name").Text(), Given: metadataOf(item),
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
	maps.DeleteFunc(t.Keys, func(_, value string) bool { return value == "" })
	config, err := o.schema.Parse(t.Keys, trigger.InManifest(t.fills...))
	if err == nil {
		err = o.tryVariables(t)
	}
	if mistakes, isInvalid := errors.AsType[trigger.Mistakes](err); isInvalid {
		return fmt.Errorf("inferscale would refuse its %s: %s", mistakes[0].Key, mistakes[0].Text)
	}
	if config.ActivationDepth >= setup.LeastInertValue {
		return errors.New("it is inert, so another object's trigger seems to read it: name that file with --with")
	}
	t.traits, t.needs = config.Traits, config.Needs()[0]
	return nil
}

// tryVariables parses each value that the manifest shows for a FromEnv key.
func (o *Object) tryVariables(t *newTrigger) error {
	for _, section := range o.schema.Sections() {
		for _, key := range section.Keys {
			value := t.Variables[t.Keys[key.Name]]
			if !strings.HasSuffix(key.Name, trigger.FromEnv) || !isShown(value) {
				continue
			}
			if err := key.Set(strings.TrimSpace(value)); err != nil {
				return trigger.Mistakes{{Key: key.Name, Text: err.Error()}}
			}
		}
	}
	return nil
}

// isShown is false of a variable that comes from elsewhere, or is made of others.
func isShown(value string) bool { return value != "" && !strings.Contains(value, "$(") }

// merge adds a trigger's queues to an earlier one that reads the same workers' jobs in the same way. Apart, each
// would count the workers as its own, and only the higher answer would hold.
func (o *Object) merge(t *newTrigger) bool {
	earlier := o.sameWorkers(t)
	if earlier == nil {
		return false
	}
	earlier.addQueues(t.needs.Queues)
	o.merged = append(o.merged, t.item)
	o.note("the trigger on line %d joins that on line %d: their jobs are added up, against the lower target",
		t.item.Line(), earlier.item.Line())
	own, other := number(t.Keys["activationQueueDepth"]), number(earlier.Keys["activationQueueDepth"])
	if own != other {
		o.note("the activation threshold of %v is dropped for the lower one, %v", max(own, other), min(own, other))
	}
	for _, key := range []string{"queueTarget", "activationQueueDepth"} {
		if number(t.Keys[key]) < number(earlier.Keys[key]) {
			earlier.Keys[key] = cmp.Or(t.Keys[key], "0")
		}
	}
	return true
}

// fold drops a trigger on a library's running or postponed jobs, since the trigger on its queues reads those too.
func (o *Object) fold(side *newTrigger) error {
	line, library := side.item.Line(), side.needs.Program.Title
	queues := o.sameWorkers(side)
	if queues == nil || side.SideOf != "" && !slices.Contains(queues.needs.Queues, side.SideOf) {
		return fmt.Errorf("the trigger on line %d counts %s's running or postponed jobs, and none reads its queue with the "+
			"same connection and key prefix: add one, or name the worker's Deployment with --with", line, library)
	}
	o.merged = append(o.merged, side.item)
	o.note("the trigger on line %d is dropped with its target and activation threshold: that on line %d counts "+
		"running jobs, and postponed ones as they come due", line, queues.item.Line())
	return nil
}

// sameWorkers returns the trigger that reads the same library's jobs in the same way, or nil.
func (o *Object) sameWorkers(t *newTrigger) *newTrigger {
	for _, other := range o.triggers {
		if t.needs.Program != nil && maps.Equal(other.connection(), t.connection()) {
			return other
		}
	}
	return nil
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

func (o *Object) addWorkersQueues(t *newTrigger) {
	if t.Worker.Program == nil || t.needs.Program != t.Worker.Program {
		return
	}
	if added := t.addQueues(t.Worker.Queues); added > 0 {
		o.note("%s has %d more than KEDA read, from the worker's command", t.needs.QueueKey, added)
	}
}
