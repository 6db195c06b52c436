package check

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

// scalerTrigger is an inferscale trigger in a manifest.
type scalerTrigger struct {
	place
	push       bool
	name       string
	metricType field
	// authentication has no name if there is no authenticationRef.
	authentication reference
	metadata       map[string]string
	keyLines       map[string]int
	// config is nil while the metadata has mistakes.
	config *trigger.Config
	needs  []setup.Needs
}

func (t *scalerTrigger) key(name string) place { return t.at(t.keyLines[name]) }

func newTrigger(at place, metadata value) *scalerTrigger {
	t := &scalerTrigger{place: at, metadata: map[string]string{}, keyLines: map[string]int{}}
	for key, field := range metadata.Fields() {
		t.keyLines[key] = field.KeyLine()
		if field.Present() {
			t.metadata[key] = field.Text()
		}
	}
	return t
}

// readTriggers keeps inferscale's triggers, and notes whether one of the others can wake the workload.
func (c *checker) readTriggers(s *scaler, list value) {
	if list.IsMapping() {
		c.add(Error, s.at(list.Line()), advice{
			rule:        "bad-field",
			problem:     "triggers is not a list",
			consequence: refusedByAPI,
			fix:         `Start each trigger with "- ".`,
		})
	}
	for _, item := range list.Items() {
		spec := yamldoc.Decode[triggerSpec](item)
		kind := spec.Type.Text()
		t := newTrigger(s.at(item.Line()), spec.Metadata)
		if !isExternal(kind) || !c.isOurs(t.metadata) {
			c.checkForeignTrigger(t, spec)
			s.otherQueues = append(s.otherQueues, cmp.Or(t.metadata["listName"], t.metadata["queueName"]))
			// CPU and memory are measured in the pods, so they cannot ask for a first one.
			if kind != "cpu" && kind != "memory" {
				s.otherWakers++
			}
			continue
		}
		t.push = kind == "external-push"
		t.name = spec.Name.Text()
		t.metricType = newField(spec.MetricType)
		t.authentication = spec.authentication()
		c.checkMetadataForm(t, spec.Metadata)
		s.triggers = append(s.triggers, t)
	}
}

func (t triggerSpec) authentication() reference {
	kind := cmp.Or(t.Authentication.Kind.Text(), "TriggerAuthentication")
	return reference{kind: kind, name: t.Authentication.Name.Text()}
}

// checkMetadataForm looks at how the keys are written, whatever they mean.
func (c *checker) checkMetadataForm(t *scalerTrigger, metadata value) {
	fields := metadata.Fields()
	for _, key := range slices.Sorted(maps.Keys(t.metadata)) {
		if fields[key].IsString() {
			continue
		}
		problem, fix := "is not quoted", "Put the value in double quotes."
		if !fields[key].IsScalar() {
			problem, fix = "is a list or a map", "Write one quoted string, with commas between entries."
		}
		c.add(Error, t.key(key), advice{
			rule:        "unquoted",
			problem:     fmt.Sprintf("the value of %.64s %s", key, problem),
			consequence: "The API server refuses the object, since trigger metadata holds only strings.",
			fix:         fix,
		})
	}
	if repeats := metadata.Repeats(); len(repeats) > 0 {
		c.add(Warning, t.at(repeats[0].Line), advice{
			rule:        "repeated-key",
			problem:     fmt.Sprintf("%.64s is written twice", repeats[0].Key),
			consequence: "Only the last value counts.",
			fix:         "Remove one of them.",
		})
	}
}

// isOurs tells an inferscale trigger, even a misspelt one, from that of another external scaler.
func (c *checker) isOurs(metadata map[string]string) bool {
	service, _, _ := strings.Cut(metadata["scalerAddress"], ".")
	if _, ok := metadata["queueSource"]; ok || strings.Contains(service, "inferscale") {
		return true
	}
	if trigger.CheckSize(metadata) != nil {
		return false
	}
	// Keys that any scaler might have count only if they outnumber the foreign ones by two.
	common, foreign := 0, 0
	for name := range metadata {
		key, near := c.schema.NearKey(name)
		switch {
		case near && !key.Common:
			return true
		case near:
			common++
		case name != "scalerAddress":
			foreign++
		}
	}
	return common >= foreign+2
}

func (c *checker) checkTrigger(s *scaler, t *scalerTrigger, target *workload) {
	config, err := c.parseAuthenticated(s, t)
	c.checkKeys(t, config, err)
	scalerRuns := c.checkScalerAddress(s, t, target)
	c.checkEnableTLS(t)
	switch {
	case s.job && t.metricType.text != "":
		c.add(Error, t.at(t.metricType.line), advice{
			rule:        MetricTypeRule,
			problem:     "a ScaledJob's trigger has a metricType",
			consequence: "KEDA refuses the ScaledJob.",
			fix:         "Remove metricType.",
		})
	case s.modifiers == nil || t.metricType.text != "Value":
		// A formula's metricType replaces the trigger's, which then only has to be one that KEDA accepts.
		c.checkMetricType(t.at(t.metricType.line), "metricType", t.metricType.text)
	}
	if t.config == nil {
		return
	}
	t.needs = c.withLiterals(t, s.envSource(target)).Needs()
	c.checkSettings(t, target)
	c.checkDestinations(s.object, t, scalerRuns)
}

func (c *checker) checkMetricType(at place, name, metricType string) {
	if metricType == "" || metricType == "AverageValue" {
		return
	}
	consequence := "KEDA refuses the ScaledObject."
	if metricType == "Value" {
		consequence = "The HPA multiplies inferscale's replica count by the ready pods, " +
			"so the fleet runs to its maximum."
	}
	c.add(Error, at, advice{
		rule:        MetricTypeRule,
		problem:     fmt.Sprintf("%s is %.32s", name, metricType),
		consequence: consequence,
		fix:         "Set " + name + ": AverageValue, or remove it.",
	})
}

// checkSettings applies the rules for valid keys. The target may be nil.
func (c *checker) checkSettings(t *scalerTrigger, target *workload) {
	c.checkSizing(t)
	c.checkBuckets(t, target)
	for _, needs := range t.needs {
		c.addTraps(t, t.place, needs.Traps)
	}
}

// checkSeesRunning takes a nil scaler for an entry of a workloads file.
func (c *checker) checkSeesRunning(t *scalerTrigger, s *scaler) {
	if t.config.Traits.SeesRunning {
		return
	}
	severity := Warning
	found := advice{
		rule:    "running-unseen",
		problem: "the source cannot see running jobs",
		consequence: "An empty queue looks idle while jobs still run, " +
			"so a job that outlasts the cooldown loses its pod.",
		fix: t.config.Traits.ToSeeRunning,
	}
	switch {
	case s == nil || !s.job:
	case s.strategy.text == "" || s.strategy.text == "default":
		found.consequence = "KEDA subtracts the running Jobs from a count that leaves them out, " +
			"so new items wait for old ones to end."
		found.fix += " Or set scalingStrategy.strategy: accurate."
	default:
		severity = Note
		found.consequence = "explain shows only the waiting ones. KEDA never stops a Job, so none is lost."
	}
	c.add(severity, t.key("queueSource"), found)
}

// checkKeys takes the result of parsing the trigger.
func (c *checker) checkKeys(t *scalerTrigger, config *trigger.Config, err error) {
	t.config = config
	mistakes, _ := errors.AsType[trigger.Mistakes](err)
	for _, mistake := range mistakes {
		// An unknown key comes back in quotes.
		name := mistake.Key
		if unquoted, err := strconv.Unquote(name); err == nil {
			name = unquoted
		}
		c.add(Error, t.key(name), describeMistake(mistake, "bad-key", refusedByScaler))
	}
}

func describeMistake(mistake trigger.Mistake, rule, consequence string) advice {
	problem, fix, found := strings.Cut(mistake.Text, ": ")
	if !found {
		problem, fix = "not valid", mistake.Text
	}
	return advice{rule: rule, problem: mistake.Key + ": " + problem, consequence: consequence, fix: sentence(fix)}
}

// sentence gives a fix its capital and full stop, unless it starts with the name of a key.
func sentence(text string) string {
	first, _, _ := strings.Cut(text, " ")
	if first != "" && first == strings.ToLower(first) {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	if strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}
