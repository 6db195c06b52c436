package metrics

import (
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"
)

// family is one metric's series in a scrape, in a compact form. A prometheus.Collector would have the whole
// scrape held as protobuf messages at once, for each reader. These are converted one family at a time.
type family struct {
	name, help string
	series     []series
}

type series struct {
	// shared is the labels of a workload or trigger, held once for all its series. extra is the rest.
	shared, extra labels
	value         float64
}

type labels []*dto.LabelPair

func label[T ~string](name string, value T) *dto.LabelPair {
	return &dto.LabelPair{Name: &name, Value: new(string(value))}
}

func (f *family) set(shared labels, value float64, extra ...*dto.LabelPair) {
	f.series = append(f.series, series{shared, extra, value})
}

// message is a counter if the name ends in _total, and else a gauge.
func (f *family) message() *dto.MetricFamily {
	message := &dto.MetricFamily{Name: &f.name, Help: &f.help, Type: dto.MetricType_GAUGE.Enum()}
	isCounter := strings.HasSuffix(f.name, "_total")
	if isCounter {
		message.Type = dto.MetricType_COUNTER.Enum()
	}
	for i := range f.series {
		s := &f.series[i]
		metric := &dto.Metric{Label: append(slices.Clip(s.shared), s.extra...)}
		if isCounter {
			metric.Counter = &dto.Counter{Value: &s.value}
		} else {
			metric.Gauge = &dto.Gauge{Value: &s.value}
		}
		message.Metric = append(message.Metric, metric)
	}
	return message
}
