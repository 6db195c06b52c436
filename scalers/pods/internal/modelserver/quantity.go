package modelserver

import (
	"fmt"
	"slices"

	"github.com/inferscale/inferscale/internal/source/promtext"
)

const (
	// roundingSlack lets a share that should be 1 come out a little above it.
	roundingSlack = 1.001
	// maxValue is far above any real count, and keeps sums of values finite.
	maxValue = 1e30
)

// pick returns the series that a selector and the trigger's model choose.
func (v view) pick(selector promtext.Selector, wholeServer bool) []promtext.Series {
	all := v.page.Series(selector.Name)
	unwanted := func(series promtext.Series) bool {
		return !selector.Matches(series) || v.model != "" && !wholeServer && series.Label(v.preset.ModelLabel) != v.model
	}
	if !slices.ContainsFunc(all, unwanted) {
		return all
	}
	return slices.DeleteFunc(slices.Clone(all), unwanted)
}

// unborn reports whether the page declares a metric and has no series of it yet.
func (v view) unborn(name string) bool { return v.page.Declares(name) && len(v.page.Series(name)) == 0 }

// find returns the first measure that the page has. It returns an empty one for a quantity that
// the preset lacks or, if it may be late, whose series have yet to be created.
func (v view) find(quantity Quantity, mayBeLate bool) (Measure, error) {
	unborn := len(quantity) == 0
	for _, measure := range quantity {
		for _, term := range measure.Terms {
			if len(v.pick(term, measure.WholeServer)) > 0 {
				return measure, v.check(measure)
			}
			unborn = unborn || mayBeLate && v.unborn(term.Name)
		}
	}
	if unborn {
		return Measure{}, nil
	}
	return Measure{}, missingError{quantity[0].Terms[0].Name, v.preset.Fix}
}

func (v view) check(measure Measure) error {
	for _, selector := range slices.Concat(measure.Terms, measure.Extras, measure.Capacity) {
		for _, series := range v.pick(selector, measure.WholeServer) {
			if err := checkValue(selector.Name, series.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkValue(name string, value float64) error {
	if value >= 0 && value <= maxValue {
		return nil
	}
	return fmt.Errorf("%s is negative, infinite or not a number: check the server's log", name)
}

// gauges returns the selected values, with each request in exactly one of them.
func (v view) gauges(selectors []promtext.Selector, wholeServer bool) (values []float64) {
	for _, selector := range selectors {
		all := v.pick(selector, wholeServer)
		isPart := func(series promtext.Series) bool { return series.Label(v.preset.TotalLabel) != "" }
		hasTotal := slices.ContainsFunc(all, func(series promtext.Series) bool { return !isPart(series) })
		positions := make(map[string]int)
		for _, series := range all {
			if hasTotal && isPart(series) {
				continue
			}
			key := identity("", series, v.preset.RankLabels...)
			if i, repeated := positions[key]; repeated {
				values[i] = max(values[i], series.Value)
			} else {
				positions[key], values = len(values), append(values, series.Value)
			}
		}
	}
	return values
}

func (v view) total(quantity Quantity) (float64, error) {
	measure, err := v.find(quantity, !v.preset.strict)
	if err != nil {
		return 0, err
	}
	return add(v.gauges(measure.Terms, measure.WholeServer)) + add(v.gauges(measure.Extras, measure.WholeServer)), nil
}

// share returns a value from 0 to 1: the mean over engines, or a sum over its capacity.
func (v view) share(quantity Quantity) (float64, error) {
	measure, err := v.find(quantity, !v.preset.strict)
	if err != nil || len(measure.Terms) == 0 {
		return 0, err
	}
	shares := v.gauges(measure.Terms, measure.WholeServer)
	if len(measure.Capacity) > 0 {
		capacity := add(v.gauges(measure.Capacity, measure.WholeServer))
		if capacity == 0 {
			return 0, missingError{measure.Capacity[0].Name + " above zero", v.preset.Fix}
		}
		shares = []float64{add(shares) / capacity}
	}
	if slices.Max(shares) > roundingSlack {
		return 0, fmt.Errorf("%s is above 1: GPU memory needs a share from 0 to 1, not a percentage or bytes", measure.Terms[0].Name)
	}
	return min(add(shares)/float64(len(shares)), 1), nil
}

func (v view) counters(quantity Quantity) (Counters, error) {
	measure, err := v.find(quantity, true)
	if err != nil || len(quantity) == 0 {
		return nil, err
	}
	counters := make(Counters)
	for _, term := range measure.Terms {
		for _, series := range v.pick(term, measure.WholeServer) {
			counters[identity(term.Name, series)] = series.Value
		}
	}
	return counters, nil
}

// identity tells a series from the others of its page, and finds it again in the next.
func identity(name string, series promtext.Series, without ...string) string {
	return name + string(series.Labels.BytesWithoutLabels(nil, slices.Sorted(slices.Values(without))...))
}

func add(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// Since returns the growth from an earlier reading. A series that fell was restarted, and one that
// is new began at zero.
func (c Counters) Since(earlier Counters) (growth float64) {
	for key, value := range c {
		if before := earlier[key]; value >= before {
			value -= before
		}
		growth += value
	}
	return growth
}
