package check

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/trigger"
)

const (
	refusedByAPI    = "The API server refuses the object."
	refusedByScaler = "inferscale refuses the trigger, so the workload is not scaled."
)

// scalerTrigger is an inferscale trigger in a manifest.
type scalerTrigger struct {
	place
	push           bool
	metricType     string
	metricTypeLine int
	metadata       map[string]string
	lines          map[string]int
	// config is nil while the metadata has mistakes.
	config *trigger.Config
}

func (t *scalerTrigger) key(name string) place { return t.at(t.lines[name]) }

// readTrigger returns nil for a trigger of another scaler.
func (c *checker) readTrigger(at place, item value) *scalerTrigger {
	kind, metadata := item.get("type").text(), item.get("metadata")
	t, written := readMetadata(at.at(item.line()), metadata)
	if !isExternal(kind) || !isOurs(t.metadata) {
		c.checkForeignTrigger(t, item)
		return nil
	}
	t.push = kind == "external-push"
	t.metricType, t.metricTypeLine = item.get("metricType").text(), item.get("metricType").line()
	for _, name := range slices.Sorted(maps.Keys(t.metadata)) {
		if entry := written[name]; !entry.isString() {
			problem, fix := "is not quoted", "Put the value in double quotes."
			if !entry.is(yaml.ScalarNode) {
				problem, fix = "is a list or a map", "Write one quoted string, with commas between entries."
			}
			c.add(Error, t.key(name), advice{
				"unquoted", fmt.Sprintf("the value of %.64s %s", name, problem),
				"The API server refuses the object, since trigger metadata holds only strings.", fix,
			})
		}
	}
	if key := metadata.repeatedKey(); key.present() {
		c.add(Warning, t.at(key.line()), advice{
			"repeated-key", fmt.Sprintf("%.64s is written twice", key.text()), "Only the last value counts.", "Remove one of them.",
		})
	}
	return t
}

// readMetadata also returns the values as they were written.
func readMetadata(at place, metadata value) (*scalerTrigger, map[string]value) {
	t := &scalerTrigger{place: at, metadata: map[string]string{}, lines: map[string]int{}}
	written := map[string]value{}
	for key, entry := range metadata.entries() {
		t.metadata[key.text()], t.lines[key.text()], written[key.text()] = entry.text(), key.line(), entry
	}
	maps.DeleteFunc(t.metadata, func(name, _ string) bool { return !written[name].present() })
	return t, written
}

// checkWorkloadsFile checks the trigger keys of a file for serve --workloads, or of the chart's values.
func (c *checker) checkWorkloadsFile(file string, root value) {
	for _, entry := range root.get("workloads").items() {
		name := reference{"workload", entry.get("namespace").text() + "/" + entry.get("name").text()}
		if t, _ := readMetadata(place{file, entry.line(), name.String()}, entry.get("trigger")); !c.full() && isOurs(t.metadata) {
			c.report.Triggers++
			c.checkKeys(t)
		}
	}
}

// isOurs tells an inferscale trigger, even a misspelt one, from that of another external scaler.
func isOurs(metadata map[string]string) bool {
	service, _, _ := strings.Cut(metadata["scalerAddress"], ".")
	if _, ok := metadata["queueSource"]; ok || strings.Contains(service, "inferscale") {
		return true
	}
	if trigger.CheckSize(metadata) != nil {
		return false
	}
	// Any scaler might have one of these keys, so they count only as the greater part of a trigger.
	common := []string{"concurrency", "redisURL", "redisURLFromEnv", "redisPasswordFromEnv", "prometheusURL", "podPort", "podPath"}
	lead := 0
	for name := range metadata {
		switch nearest, near := catalog.Schema().NearKey(name); {
		case near && !slices.Contains(common, nearest):
			return true
		case near:
			lead++
		case name != "scalerAddress":
			lead--
		}
	}
	return lead > 1
}

func (c *checker) checkTrigger(s *scaler, t *scalerTrigger) {
	c.checkKeys(t)
	c.checkAddress(t)
	switch {
	case t.metricType == "":
	case s.job:
		c.add(Error, t.at(t.metricTypeLine), advice{
			"metric-type", "a ScaledJob's trigger has a metricType", "KEDA refuses the ScaledJob.", "Remove metricType.",
		})
	case t.metricType != "AverageValue":
		consequence := "KEDA refuses the ScaledObject."
		if t.metricType == "Value" {
			consequence = "The HPA multiplies inferscale's replica count by the ready pods, so the fleet runs to its maximum."
		}
		c.add(Error, t.at(t.metricTypeLine), advice{
			"metric-type", fmt.Sprintf("metricType is %.32s", t.metricType), consequence, "Set metricType: AverageValue, or remove it.",
		})
	}
	if t.config != nil && !s.job && !t.config.Traits.SeesRunning {
		c.add(Warning, t.key("queueSource"), advice{
			"running-unseen", "the source cannot see running jobs",
			"An empty queue looks idle while jobs still run, so a job that outlasts the cooldown loses its pod.",
			t.config.Traits.ToSeeRunning,
		})
	}
}

func (c *checker) checkKeys(t *scalerTrigger) {
	var err error
	t.config, err = catalog.Schema().ParseManifest(t.metadata)
	mistakes, _ := errors.AsType[trigger.Mistakes](err)
	for _, mistake := range mistakes {
		name := mistake.Key
		if unquoted, err := strconv.Unquote(name); err == nil {
			name = unquoted
		}
		problem, fix, found := strings.Cut(mistake.Text, ": ")
		if !found {
			problem, fix = "not valid", mistake.Text
		}
		c.add(Error, t.key(name), advice{"bad-key", mistake.Key + ": " + problem, refusedByScaler, sentence(fix)})
	}
}

// sentence gives a fix its capital and full stop, unless it starts with the name of a key.
func sentence(text string) string {
	if first, _, _ := strings.Cut(text, " "); first != "" && first == strings.ToLower(first) {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	if strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}

func (c *checker) checkAddress(t *scalerTrigger) {
	address, problem := t.metadata["scalerAddress"], ""
	_, _, err := net.SplitHostPort(address)
	switch {
	case address == "":
		problem = "scalerAddress is missing"
	case strings.HasPrefix(address, "dns:"), strings.HasPrefix(address, "passthrough:"):
		return
	case err != nil || strings.ContainsAny(address, "/ "):
		problem = "scalerAddress is not host:port"
	default:
		return
	}
	c.add(Error, t.key("scalerAddress"), advice{
		"scaler-address", problem, "KEDA cannot reach inferscale, so the workload is not scaled.",
		"Name inferscale's Service and port, such as inferscale.inferscale.svc:6000.",
	})
}
