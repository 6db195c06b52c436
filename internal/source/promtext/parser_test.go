package promtext

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"pgregory.net/rapid"
)

func render(all []Series) []string {
	var lines []string
	for _, series := range all {
		var pairs []labels.Label
		series.Labels.Range(func(label labels.Label) {
			if label.Name != model.MetricNameLabel {
				pairs = append(pairs, label)
			}
		})
		lines = append(lines, fmt.Sprintf("%q %v", pairs, series.Value))
	}
	return lines
}

func TestParse(t *testing.T) {
	long := strings.Repeat("x", 2*MaxLineBytes)
	for name, test := range map[string]struct{ text, want string }{
		"plain":                 {"a:b 1\n", `[] 1`},
		"labels":                {`a:b{x="1",y="}, \"\\\n #"} 8.1e+06` + "\n", `[{"x" "1"} {"y" "}, \"\\\n #"}] 8.1e+06`},
		"loose spacing":         {"\n \ta:b { x = \"1\" , }\t2 \r\n\n", `[{"x" "1"}] 2`},
		"no last line feed":     {"a:b 1\r\na:b 2", `[] 1|[] 2`},
		"timestamp":             {"a:b 1 1700000000000\n", `[] 1`},
		"exemplar and EOF":      {"a:b 1 # {id=\"x\"} 0.5\n# EOF", `[] 1`},
		"OpenMetrics trailer":   {`a:b{x="} 2 # "} 1 1700000000.5 # {id="x"} 0.5 17.1` + "\n# EOF\n", `[{"x" "} 2 # "}] 1`},
		"odd metadata":          {"# HELP a:b \xff\\q\x00\n# HELP\n# TYPE i info\n# TYPE a:b Gauge \r\n# UNIT a:b s\na:b 1\n", `[] 1`},
		"label in Latin-1":      {"a:b{x=\"\xe9\"} 1\n", "[{\"x\" \"\uFFFD\"}] 1"},
		"no comma":              {`a:b{x="1" y="2"} 1`, `[{"x" "1"} {"y" "2"}] 1`},
		"special values":        {"a:b Nan\na:b -Inf\nother +Inf\nother{} NaN\n", `[] NaN|[] -Inf`},
		"look-alikes":           {"a:b_created 5\na:b 1\nxa:b 7\n", `[] 1`},
		"underscores":           {"# TYPE a:b gauge\na_b 3\n", `[] 3`},
		"both spellings":        {"a_b 3\na:b 1\n", `[] 1`},
		"quoted names":          {`{"a:b","x.y"="1"} 4` + "\n" + `{"c.d"} 5` + "\n", `[{"x.y" "1"}] 4`},
		"long unwanted lines":   {"# " + long + "\nother{x=\"" + long + "\"} 1\na:b 2\n", `[] 2`},
		"none that is wanted":   {"other 1\n", ``},
		"declared after series": {"a:b 1\n# TYPE a:b gauge\n", `[] 1`},
	} {
		page, err := NewParser("a:b").Parse([]byte(test.text))
		if got := strings.Join(render(page.Series("a:b")), "|"); err != nil || got != test.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, test.want)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	long := strings.Repeat("x", 2*MaxLineBytes)
	for name, test := range map[string]struct{ text, want string }{
		"nothing":          {"", "no metrics"},
		"only comments":    {"\n# secret\n", "no metrics"},
		"cut in a label":   {"a 1\nother{le=\"1", "middle of a line"},
		"cut in a comment": {"other 1\n# TYPE a gauge", "middle of a line"},
		"cut in a long":    {"other{x=\"" + long, "middle of a line"},
		"HTML":             {"\n<!DOCTYPE secret>\n<p>\n", "HTML"},
		"HTML on one line": {"<p>" + long, "HTML"},
		"JSON":             {`{"secret": 1}`, "line 1 of the reply is not"},
		"prose":            {"a 1\nNot secret\n", "line 2 of the reply is not"},
		"no value":         {"a{x=\"secret\"}\n", "not Prometheus text"},
		"open quote":       {"a{x=\"secret} 1\n", "not Prometheus text"},
		"surplus field":    {"a 1 2 3\n", "not Prometheus text"},
		"among others":     {"a 1\nother 2\n\na secret\na 3\n", "line 4 of the reply is not"},
		"a zero byte":      {"a 1\na\x00 2\na 3\n", "line 2 of the reply is not"},
		"bad label name":   {"a{95th=\"secret\"} 1\n", "line 1 of the reply is not"},
		"hexadecimal":      {"a 0x1p2\n", "not Prometheus text"},
		"long wanted line": {"a{x=\"" + long + "\"} 1\n", "shorter labels"},
		"many series":      {strings.Repeat("a 1\n", MaxSeries+1), "export fewer"},
	} {
		_, err := NewParser("a").Parse([]byte(test.text))
		if _, ok := errors.AsType[formatError](err); !ok || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want a format error that holds %q", name, err, test.want)
		}
	}
}

func TestPageSharesNothingWithTheReply(t *testing.T) {
	const text = "# TYPE b gauge\na{x=\"1\"} 2 17\r\na 3"
	body := []byte(text + "!")
	page, err := NewParser("a", "b").Parse(body[:len(text)])
	if err != nil || string(body) != text+"!" {
		t.Fatalf("got %v, and the reply is now %q", err, body)
	}
	clear(body)
	if got := strings.Join(render(page.Series("a")), "|"); got != `[{"x" "1"}] 2|[] 3` || !page.Declares("b") {
		t.Errorf("got %s", got)
	}
}

func TestEmptyLabelIsNotMissing(t *testing.T) {
	page, err := NewParser("a").Parse([]byte(`a{pod=""} 1`))
	if err != nil {
		t.Fatal(err)
	}
	_, hasPod := page.Series("a")[0].Lookup("pod")
	_, hasNode := page.Series("a")[0].Lookup("node")
	if !hasPod || hasNode {
		t.Errorf("has pod: %t, has node: %t", hasPod, hasNode)
	}
}

func TestDeclaredAndSkipped(t *testing.T) {
	const text = "# TYPE s:a gauge\n# TYPE s:h histogram\n# HELP s:b text\ns:x 1\ns_y 1\nother 1\n"
	page, err := NewParser("s:a", "s:b", "s:h_bucket").Counting("s:").Parse([]byte(text))
	if err != nil || !page.Declares("s:a") || !page.Declares("s:h_bucket") || page.Declares("s:b") || page.Skipped != 2 {
		t.Errorf("got %+v, %v", page, err)
	}
}

func TestReadsWhatTheOfficialClientWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		label := rapid.SampledFrom([]string{"x", "dotted.name"}).Draw(t, "label")
		value := rapid.StringOf(rapid.RuneFrom([]rune("an\\\"\n\r {},=#é"))).Draw(t, "text")
		want := Series{
			Labels: labels.FromStrings(model.MetricNameLabel, "a", label, value),
			Value:  rapid.Float64().Draw(t, "value"),
		}
		gauge := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "a", Help: value}, []string{label})
		gauge.WithLabelValues(value).Set(want.Value)
		registry := prometheus.NewRegistry()
		registry.MustRegister(gauge)
		families, err := registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		var text bytes.Buffer
		if _, err := expfmt.MetricFamilyToText(&text, families[0]); err != nil {
			t.Fatal(err)
		}
		page, err := NewParser("a").Parse(text.Bytes())
		if got := page.Series("a"); err != nil || len(got) != 1 || got[0].Value != want.Value || !labels.Equal(got[0].Labels, want.Labels) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

// FuzzParse compares with expfmt wherever both accept the text. Each accepts some that the other
// refuses: expfmt checks every line, and knows nothing of OpenMetrics.
func FuzzParse(f *testing.F) {
	f.Add("# TYPE a gauge\na{x=\"1\",y=\"\\\"\\n\"} 1.5e3 17\nab 2\na NaN\n")
	f.Add("# TYPE b histogram\nb_bucket{le=\"+Inf\"} 1\n a {x=\"\",} -Inf\n{\"a\",\"y.z\"=\"2\"} 3\n")
	f.Fuzz(func(t *testing.T, text string) {
		page, err := NewParser("a").Parse([]byte(text))
		want, accepted := parseFully(text)
		if got := render(page.Series("a")); err == nil && accepted && !slices.Equal(got, render(want)) {
			t.Errorf("got %s, expfmt has %s", got, render(want))
		}
	})
}

func parseFully(text string) (all []Series, ok bool) {
	// expfmt panics on some malformed text.
	defer func() { _ = recover() }()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	for _, metric := range families["a"].GetMetric() {
		series := Series{Value: metric.GetUntyped().GetValue()}
		switch {
		case metric.GetGauge() != nil:
			series.Value = metric.GetGauge().GetValue()
		case metric.GetCounter() != nil:
			series.Value = metric.GetCounter().GetValue()
		case metric.GetUntyped() == nil:
			return nil, false
		}
		var pairs []string
		for _, label := range metric.GetLabel() {
			pairs = append(pairs, label.GetName(), label.GetValue())
		}
		series.Labels = labels.FromStrings(pairs...)
		all = append(all, series)
	}
	return all, err == nil
}
