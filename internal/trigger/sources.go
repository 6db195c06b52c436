package trigger

// Source names where a signal comes from.
type Source string

// The values of queueSource, latencySource and gpuMemorySource.
const (
	SourceRedis      Source = "redis"
	SourcePods       Source = "pods"
	SourceGateway    Source = "gateway"
	SourcePrometheus Source = "prometheus"
	SourceDCGM       Source = "dcgm"
	// SourceQueue estimates latency from the queue's arrivals and completions. It has no keys.
	SourceQueue Source = "queue"
)

// sourceSettings holds each source's own keys.
type sourceSettings struct {
	Redis      Redis
	Pods       Pods
	Gateway    Gateway
	Prometheus Prometheus
	DCGM       DCGM
}

func (s *sourceSettings) sources() []declaration {
	return []declaration{
		{SourceRedis, "Redis", givesQueue, &s.Redis},
		{SourcePods, "Pods", givesQueue | givesLatency | givesMemory, &s.Pods},
		{SourceGateway, "Gateways", givesQueue, &s.Gateway},
		{SourcePrometheus, "Prometheus", givesQueue | givesLatency | givesMemory, &s.Prometheus},
		{SourceDCGM, "DCGM", givesMemory, &s.DCGM},
	}
}

type declaration struct {
	name     Source
	title    string
	gives    gives
	settings settings
}

// settings is implemented by each source's part of Config.
type settings interface {
	keys() []key
	// validate checks how the keys relate. It runs only if the trigger uses the source.
	validate(p *parser)
	sight() Sight
}

type gives uint8

const (
	givesQueue gives = 1 << iota
	givesLatency
	givesMemory
)

func (s *sourceSettings) sourcesThat(signal gives) []Source {
	var names []Source
	for _, declared := range s.sources() {
		if declared.gives&signal != 0 {
			names = append(names, declared.name)
		}
	}
	return names
}
