package metrics

import (
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// family is one metric's series in a scrape, in a compact form. A prometheus.Collector would have the whole
// scrape held as protobuf messages at once, for each reader. These are converted one family at a time.
type family struct {
	name, help string
	series     []series
	// expected is about how many series it will have, if it has any.
	expected int
}

type series struct {
	// shared is the labels of a workload or trigger, held once for all its series. extra is the rest.
	shared, extra labels
	value         float64
}

type labels []*dto.LabelPair

func label(name, value string) *dto.LabelPair { return &dto.LabelPair{Name: &name, Value: &value} }

// commonLabels makes each label that most workloads have only once.
type commonLabels map[[2]string]*dto.LabelPair

func (c commonLabels) get(name, value string) *dto.LabelPair {
	key := [2]string{name, value}
	if c[key] == nil {
		c[key] = label(name, value)
	}
	return c[key]
}

func (f *family) set(shared labels, value float64, extra ...*dto.LabelPair) {
	if f.series == nil {
		f.series = make([]series, 0, f.expected)
	}
	f.series = append(f.series, series{shared, extra, value})
}

// converter makes a message of one family after another, in the same memory.
type converter struct{ metrics []*dto.Metric }

// convert returns a counter if the name ends in _total, and else a gauge. It is valid until the next call.
func (c *converter) convert(f *family) *dto.MetricFamily {
	for len(c.metrics) < len(f.series) {
		// The family's type says which of the two is written.
		c.metrics = append(c.metrics, &dto.Metric{Gauge: new(dto.Gauge), Counter: new(dto.Counter)})
	}
	for i := range f.series {
		s, metric := &f.series[i], c.metrics[i]
		metric.Label = append(append(metric.Label[:0], s.shared...), s.extra...)
		metric.Gauge.Value, metric.Counter.Value = &s.value, &s.value
	}
	kind := dto.MetricType_GAUGE
	if strings.HasSuffix(f.name, "_total") {
		kind = dto.MetricType_COUNTER
	}
	return &dto.MetricFamily{Name: &f.name, Help: &f.help, Type: &kind, Metric: c.metrics[:len(f.series)]}
}
