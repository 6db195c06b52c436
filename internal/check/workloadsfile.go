package check

import "github.com/inferscale/inferscale/internal/trigger"

// fileEntry is a workload in a file for serve --workloads, or in the chart's values.
type fileEntry struct {
	object
	trigger *scalerTrigger
}

func (c *checker) readWorkloadsFile(file string, entries []workloadsFileEntry) {
	for _, entry := range entries {
		name := reference{kind: "workload", name: entry.Namespace.Text() + "/" + entry.Name.Text()}
		at := place{file: file, line: entry.Line(), object: name.String()}
		t := newTrigger(at, entry.Trigger)
		if c.isOurs(t.metadata) {
			c.fileEntries = append(c.fileEntries, fileEntry{object{place: at, namespace: entry.Namespace.Text()}, t})
		}
	}
}

// checkFileEntry applies the rules that need only a trigger.
func (c *checker) checkFileEntry(entry fileEntry) {
	t := entry.trigger
	c.report.Triggers++
	config, err := c.schema.Parse(t.metadata, trigger.InManifest())
	c.checkKeys(t, config, err)
	if t.config == nil {
		return
	}
	t.needs = t.config.Needs()
	c.checkSettings(t, nil)
	c.checkSeesRunning(t, nil)
	c.checkKEDATriggers(entry.object, nil, t)
	// The file may be served from the same machine as its sources.
	c.checkDestinations(entry.object, t, vantage{namespace: chartNamespace, sidecar: true})
}
