package check

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

// scalerTrigger is an inferscale trigger in a manifest.
type scalerTrigger struct {
	place
	push           bool
	metricType     string
	metricTypeLine int
	metadata       map[string]string
	keyLines       map[string]int
	// config is nil while the metadata has mistakes.
	config *trigger.Config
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
			// CPU and memory are measured in the pods, so they cannot ask for a first one.
			if kind != "cpu" && kind != "memory" {
				s.otherWaker = true
			}
			continue
		}
		t.push = kind == "external-push"
		t.metricType = spec.MetricType.Text()
		t.metricTypeLine = spec.MetricType.Line()
		c.checkMetadataForm(t, spec.Metadata)
		s.triggers = append(s.triggers, t)
	}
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

// checkWorkloadsFile checks the trigger keys of a file for serve --workloads, or of the chart's values.
func (c *checker) checkWorkloadsFile(file string, entries []workloadsFileEntry) {
	for _, entry := range entries {
		name := reference{kind: "workload", name: entry.Namespace.Text() + "/" + entry.Name.Text()}
		t := newTrigger(place{file: file, line: entry.Line(), object: name.String()}, entry.Trigger)
		if !c.overLimit() && c.isOurs(t.metadata) {
			c.report.Triggers++
			c.checkKeys(t)
		}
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

func (c *checker) checkTrigger(s *scaler, t *scalerTrigger) {
	c.checkKeys(t)
	c.checkAddress(t)
	switch {
	case t.metricType == "":
	case s.job:
		c.add(Error, t.at(t.metricTypeLine), advice{
			rule:        "metric-type",
			problem:     "a ScaledJob's trigger has a metricType",
			consequence: "KEDA refuses the ScaledJob.",
			fix:         "Remove metricType.",
		})
	case t.metricType != "AverageValue":
		consequence := "KEDA refuses the ScaledObject."
		if t.metricType == "Value" {
			consequence = "The HPA multiplies inferscale's replica count by the ready pods, " +
				"so the fleet runs to its maximum."
		}
		c.add(Error, t.at(t.metricTypeLine), advice{
			rule:        "metric-type",
			problem:     fmt.Sprintf("metricType is %.32s", t.metricType),
			consequence: consequence,
			fix:         "Set metricType: AverageValue, or remove it.",
		})
	}
	if t.config != nil && !s.job && !t.config.Traits.SeesRunning {
		c.add(Warning, t.key("queueSource"), advice{
			rule:    "running-unseen",
			problem: "the source cannot see running jobs",
			consequence: "An empty queue looks idle while jobs still run, " +
				"so a job that outlasts the cooldown loses its pod.",
			fix: t.config.Traits.ToSeeRunning,
		})
	}
}

func (c *checker) checkKeys(t *scalerTrigger) {
	var err error
	t.config, err = c.schema.ParseManifest(t.metadata)
	mistakes, _ := errors.AsType[trigger.Mistakes](err)
	for _, mistake := range mistakes {
		// An unknown key comes back in quotes.
		name := mistake.Key
		if unquoted, err := strconv.Unquote(name); err == nil {
			name = unquoted
		}
		problem, fix, found := strings.Cut(mistake.Text, ": ")
		if !found {
			problem, fix = "not valid", mistake.Text
		}
		c.add(Error, t.key(name), advice{
			rule:        "bad-key",
			problem:     mistake.Key + ": " + problem,
			consequence: refusedByScaler,
			fix:         sentence(fix),
		})
	}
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

func (c *checker) checkAddress(t *scalerTrigger) {
	address := t.metadata["scalerAddress"]
	if isDialable(address) {
		return
	}
	problem := "scalerAddress is not host:port"
	if address == "" {
		problem = "scalerAddress is missing"
	}
	c.add(Error, t.key("scalerAddress"), advice{
		rule:        "scaler-address",
		problem:     problem,
		consequence: "KEDA cannot reach inferscale, so the workload is not scaled.",
		fix:         "Name inferscale's Service and port, such as inferscale.inferscale.svc:6000.",
	})
}

// isDialable accepts host:port, and any address that names one of gRPC's resolvers.
func isDialable(address string) bool {
	if strings.HasPrefix(address, "dns:") || strings.HasPrefix(address, "passthrough:") {
		return true
	}
	_, _, err := net.SplitHostPort(address)
	return err == nil && !strings.ContainsAny(address, "/ ")
}
