package check

import "slices"

// replicasGauge is what an HPA follows where there is no KEDA.
const replicasGauge = "inferscale_desired_replicas"

// readPlainHPA checks the metrics of an HPA that follows inferscale's gauge, and keeps it for its target.
func (c *checker) readPlainHPA(s *scaler, metrics []metricSpec) {
	for _, metric := range metrics {
		if metric.External.Metric.Name.Text() != replicasGauge {
			continue
		}
		c.plainHPAs = append(c.plainHPAs, s)
		target := metric.External.Target
		isOne := slices.Contains([]string{"1", "1.0", "1000m"}, target.AverageValue.Text())
		if target.Type.Text() != "AverageValue" || !isOne {
			c.add(Error, s.at(target.Type.Line()), advice{
				rule:        MetricTypeRule,
				problem:     "the target of " + replicasGauge + " is not an AverageValue of 1",
				consequence: "The gauge is already a replica count, so the HPA runs another number.",
				fix:         `Set target: {type: AverageValue, averageValue: "1"}.`,
			})
		}
		return
	}
}
