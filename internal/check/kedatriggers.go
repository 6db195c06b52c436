package check

import (
	"fmt"
	"slices"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/trigger/setup"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

const (
	unreadableRule = "keda-unreadable"
	staysUnknown   = "inferscale cannot read the queue, so the replicas never change."
)

// triggerHolder is any ScaledObject, as a source that reads KEDA's own triggers sees it.
type triggerHolder struct {
	object
	triggers []heldTrigger
	// These lines are zero where the field is left out.
	fallbackLine, modifiersLine, pauseLine int
	// hasReader means that a ScaledObject's or ScaledJob's trigger reads these.
	hasReader bool
}

type heldTrigger struct {
	*scalerTrigger
	kind   string
	isOurs bool
	// cachedLine is zero without useCachedMetrics.
	cachedLine int
}

func (c *checker) readTriggerHolder(o object, m *manifest, spec *scalerSpec) *triggerHolder {
	modifiers := spec.Advanced.Modifiers
	holder := &triggerHolder{object: o, modifiersLine: max(modifiers.Formula.Line(), modifiers.Target.Line())}
	if spec.Fallback.Present() {
		holder.fallbackLine = spec.Fallback.KeyLine()
	}
	if pause, _ := kedaapi.FindPause(m.Metadata.Annotations.Texts()); pause.StopsKEDA {
		holder.pauseLine = m.Metadata.Annotations.Fields()[pause.Annotation].Line()
	}
	for _, item := range spec.Triggers.Items() {
		given := yamldoc.Decode[triggerSpec](item)
		t := heldTrigger{scalerTrigger: newTrigger(o.at(item.Line()), given.Metadata), kind: given.Type.Text()}
		t.name, t.isOurs = given.Name.Text(), isExternal(t.kind) && c.isOurs(t.metadata)
		if given.Cached.Text() == "true" {
			t.cachedLine = given.Cached.Line()
		}
		holder.triggers = append(holder.triggers, t)
	}
	c.holders.add(o, holder)
	return holder
}

// kedaTriggers returns nil unless the trigger reads some of KEDA's.
func (t *scalerTrigger) kedaTriggers() *setup.KEDATriggers {
	for i := range t.needs {
		if read := t.needs[i].KEDA; read != nil {
			return read
		}
	}
	return nil
}

// isRead reports whether the triggers are this object's. It is false of nil.
func (h *triggerHolder) isRead(read *setup.KEDATriggers) bool {
	return h != nil && (read.Object == "" || read.Object == h.name)
}

// checkKEDATriggers follows a trigger to those of KEDA's that it reads. own is nil unless the trigger is in a
// ScaledObject. It returns how many of own's triggers were found inert.
func (c *checker) checkKEDATriggers(from object, own *triggerHolder, t *scalerTrigger) (inert int) {
	read := t.kedaTriggers()
	if read == nil {
		return 0
	}
	holder := c.findHolder(from, own, t, read)
	if holder == nil {
		return 0
	}
	holder.hasReader = holder.hasReader || from.kind != ""
	c.checkHolder(holder, holder == own, read.ObjectKey)
	for _, named := range read.Names {
		found := c.findHeldTrigger(holder, t, named)
		if found != nil && c.checkHeldTrigger(found, holder == own, read, named.Key) {
			inert++
		}
	}
	return inert
}

func (c *checker) findHolder(
	from object, own *triggerHolder, t *scalerTrigger, read *setup.KEDATriggers,
) *triggerHolder {
	switch {
	case own.isRead(read):
		return own
	case read.Object == "":
		c.add(Error, t.key("queueSource"), advice{
			rule:        unreadableRule,
			problem:     "KEDA serves only the triggers of a ScaledObject",
			consequence: staysUnknown,
			fix:         "Put the triggers that are read in one, and name it in " + read.ObjectKey + ".",
		})
		return nil
	}
	holder := c.holders.find(from, reference{kind: "ScaledObject", name: read.Object})
	if holder == nil {
		c.add(Note, t.key(read.ObjectKey), advice{
			rule:        "target-unseen",
			problem:     "the ScaledObject in " + read.ObjectKey + " is not in the input",
			consequence: "The triggers that are read were not checked.",
			fix:         "Name its file too.",
		})
	}
	return holder
}

func (c *checker) checkHolder(holder *triggerHolder, isOwn bool, objectKey string) {
	refuse := func(line int, field, effect string) {
		if line == 0 {
			return
		}
		c.add(Error, holder.at(line), advice{
			rule:        unreadableRule,
			problem:     "inferscale reads this object's triggers, and it has " + field,
			consequence: effect + ", so inferscale refuses to read it.",
			fix: "Remove " + field + ", or move the triggers that are read to a ScaledObject of their own, " +
				"and name it in " + objectKey + ".",
		})
	}
	refuse(holder.fallbackLine, "fallback", "KEDA would report a failed read as a huge queue")
	refuse(holder.modifiersLine, "scalingModifiers", "KEDA would report the formula's result for every trigger")
	// A pause on the trigger's own object has its own finding.
	if holder.pauseLine > 0 && !isOwn {
		c.add(Warning, holder.at(holder.pauseLine), advice{
			rule:        "paused",
			problem:     "inferscale reads this object's triggers, and it is paused",
			consequence: "KEDA publishes no metric for a trigger that is created or edited under a pause.",
			fix:         "Remove the annotation, and make the triggers inert instead.",
		})
	}
}

func (c *checker) findHeldTrigger(holder *triggerHolder, t *scalerTrigger, named setup.TriggerName) *heldTrigger {
	at := slices.IndexFunc(holder.triggers, func(held heldTrigger) bool { return held.name == named.Name })
	found := advice{rule: unreadableRule, consequence: staysUnknown, fix: "Name a trigger that reads the broker."}
	switch {
	case at < 0:
		found.problem = fmt.Sprintf("%s names a trigger that %s does not have", named.Key, holder.reference)
		found.fix = "Give the trigger that reads the broker that name, beside its type."
	case holder.triggers[at].isOurs:
		found.problem = named.Key + " names an inferscale trigger"
	case holder.triggers[at].kind == "cpu" || holder.triggers[at].kind == "memory":
		found.problem = named.Key + " names a trigger that KEDA does not serve, since it measures pods"
	default:
		return &holder.triggers[at]
	}
	c.add(Error, t.key(named.Key), found)
	return nil
}

// checkHeldTrigger reports whether the trigger is an inert one of the reader's own object.
func (c *checker) checkHeldTrigger(held *heldTrigger, isOwn bool, read *setup.KEDATriggers, key string) bool {
	described := setup.KEDATrigger{Type: held.kind, Metadata: held.metadata, IsElsewhere: !isOwn}
	c.addTraps(held.scalerTrigger, held.place, read.CheckCount(key, described))
	if held.cachedLine > 0 {
		c.add(Warning, held.at(held.cachedLine), advice{
			rule:        "slow-wake",
			problem:     "inferscale reads this trigger, and it has useCachedMetrics",
			consequence: "New work shows only after KEDA's next poll, 30 s apart by default.",
			fix:         "Remove useCachedMetrics. kedaInterval limits how often the broker is asked.",
		})
	}
	trap := read.CheckInert(described)
	switch {
	case trap == nil:
		return isOwn
	case isOwn:
		c.addTraps(held.scalerTrigger, held.place, []setup.Trap{*trap})
	case trap.Key != "":
		// Another object may well be meant to scale a workload of its own.
		c.add(Note, held.key(trap.Key), advice{
			rule: trap.Rule, problem: trap.Problem, fix: "If it should not: " + trap.Fix,
			consequence: "KEDA scales this object's own target on it.",
		})
	}
	return false
}
