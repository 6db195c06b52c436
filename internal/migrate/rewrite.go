package migrate

import (
	"maps"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

// downWindow is the path from a ScaledObject's spec to the HPA's wait before it scales down.
var downWindow = []string{
	"advanced", "horizontalPodAutoscalerConfig", "behavior", "scaleDown", "stabilizationWindowSeconds",
}

func (o *Object) rewrite() {
	for _, t := range o.triggers {
		t.Keys["scalerAddress"] = o.options.ScalerAddress
		if t.Inert == nil {
			o.replaceTrigger(t)
		} else {
			o.wrapTrigger(t)
		}
	}
	o.editor.Remove(o.spec.Get("triggers"), o.merged...)
	if o.isJob {
		o.rewriteJobSettings()
	} else {
		o.rewriteSettings()
	}
}

func (o *Object) replaceTrigger(t *newTrigger) {
	kind := "external-push"
	if o.isJob {
		kind = "external" // KEDA ignores a push for a ScaledJob.
	}
	o.editor.Replace(t.item, "type", kind)
	o.editor.Remove(t.item, t.item.Get("metricType"), t.item.Get("useCachedMetrics"))
	o.rewriteMetadata(t.item, t.Keys, t.Renamed)
}

func (o *Object) wrapTrigger(t *newTrigger) {
	o.editor.Insert(o.spec.Get("triggers"), t.item,
		yamldoc.Field{Key: "type", Value: "external-push"}, yamldoc.Field{Key: "metadata", Value: o.fields(t.Keys)})
	switch name := t.item.Get("name"); {
	case !name.Written():
		o.editor.Insert(t.item, t.item.Get("type"), yamldoc.Field{Key: "name", Value: t.Name})
	case name.Text() == "":
		o.editor.Replace(t.item, "name", t.Name)
	}
	o.editor.Remove(t.item, t.item.Get("useCachedMetrics"))

	keys := t.item.Get("metadata").Texts()
	for key, value := range t.Inert {
		keys[key] = value
		if value == "" {
			delete(keys, key)
		}
	}
	o.rewriteMetadata(t.item, keys, nil)
}

// rewriteMetadata leaves a trigger with exactly these keys. One that is renamed keeps its line and its comments.
func (o *Object) rewriteMetadata(item yamldoc.Value, keys, renamed map[string]string) {
	metadata := item.Get("metadata")
	unwritten := maps.Clone(keys)
	var kept, removed []yamldoc.Value
	for _, field := range metadata.InOrder() {
		key, isRenamed := renamed[field.Key()]
		if !isRenamed {
			key = field.Key()
		}
		value, stays := unwritten[key]
		if !stays {
			removed = append(removed, field)
			continue
		}
		delete(unwritten, key)
		kept = append(kept, field)
		if isRenamed {
			o.editor.Rename(metadata, field.Key(), key)
		}
		if strings.TrimSpace(field.Text()) != strings.TrimSpace(value) || field.IsScalar() && !field.IsString() {
			o.editor.Replace(metadata, field.Key(), value)
		}
	}
	if len(kept) == 0 {
		o.editor.Replace(item, "metadata", o.fields(keys))
		return
	}
	o.editor.Remove(metadata, removed...)
	o.editor.Insert(metadata, kept[0], o.fields(unwritten)...)
}

// fields puts keys in the order of the reference page, after any that are KEDA's.
func (o *Object) fields(keys map[string]string) (fields []yamldoc.Field) {
	var order []string
	for _, section := range o.schema.Sections() {
		for _, key := range section.Keys {
			order = append(order, key.Name)
		}
	}
	names := slices.Sorted(maps.Keys(keys))
	slices.SortStableFunc(names, func(a, b string) int { return slices.Index(order, a) - slices.Index(order, b) })
	for _, name := range names {
		fields = append(fields, yamldoc.Field{Key: name, Value: keys[name]})
	}
	return fields
}

func (o *Object) rewriteSettings() {
	if o.reachesZero() {
		most := int(setup.PollingInterval.Seconds())
		if polling, isGiven := o.spec.Get("pollingInterval").Count(); !isGiven || polling > most {
			o.set(most, "pollingInterval")
		}
		o.set(int(setup.CooldownPeriod.Seconds()), "cooldownPeriod")
	}
	if o.keepsWindow() {
		o.note("the HPA's scale-down window stays, since the cpu or memory trigger needs it")
	} else {
		o.set(0, downWindow...)
	}
	if fallback := o.spec.Get("fallback"); fallback.Present() {
		o.editor.Remove(o.spec, fallback)
		o.note("fallback is removed: while the queue cannot be read, the replicas stay as they are")
	}
}

func (o *Object) rewriteJobSettings() {
	switch strategy := o.spec.Get("rollout", "strategy").Text() + o.spec.Get("rolloutStrategy").Text(); strategy {
	case "":
		o.set("gradual", "rollout", "strategy")
		o.note("its rollout strategy is now gradual, or this edit would delete its running Jobs")
	case "gradual":
	default:
		o.note("its rollout strategy is not gradual, so applying this edit deletes its running Jobs")
	}
}

// set writes a setting of the spec, unless it has that number already.
func (o *Object) set(value any, path ...string) {
	if count, isGiven := o.spec.Get(path...).Count(); !isGiven || value != count {
		o.editor.Set(o.spec, o.spec.Get("triggers"), value, path)
	}
}
