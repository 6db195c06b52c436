package promtext

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"pgregory.net/rapid"
)

func render(all []Series) []string {
	var lines []string
	for _, series := range all {
		lines = append(lines, fmt.Sprintf("%q %v", series.Labels, series.Value))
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
		"special values":        {"a:b Nan\na:b -Inf\nother +Inf\nother{} NaN\n", `[] NaN|[] -Inf`},
		"look-alikes":           {"a:b_created 5\na:b 1\nxa:b 7\n", `[] 1`},
		"underscores":           {"# TYPE a:b gauge\na_b 3\n", `[] 3`},
		"both spellings":        {"a_b 3\na:b 1\n", `[] 1`},
		"quoted names":          {`{"a:b","x.y"="1"} 4` + "\n" + `{"c.d"} 5` + "\n", `[{"x.y" "1"}] 4`},
		"long unwanted lines":   {"# " + long + "\nother{x=\"" + long + "\"} 1\na:b 2\n", `[] 2`},
		"none that is wanted":   {"other 1\n", ``},
		"declared after series": {"a:b 1\n# TYPE a:b gauge\n", `[] 1`},
	} {
		page, err := NewParser("a:b").Parse(iotest.HalfReader(strings.NewReader(test.text)))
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
		"no comma":         {"a{x=\"1\" y=\"2\"} 1\n", "not Prometheus text"},
		"surplus field":    {"a 1 2 3\n", "not Prometheus text"},
		"hexadecimal":      {"a 0x1p2\n", "not Prometheus text"},
		"long wanted line": {"a{x=\"" + long + "\"} 1\n", "shorter labels"},
		"many series":      {strings.Repeat("a 1\n", MaxSeries+1), "export fewer"},
		"many labels":      {strings.Repeat("a{"+strings.Repeat(`x="",`, 100)+"} 1\n", sharedBytes/entryBytes/100), "export fewer"},
	} {
		_, err := NewParser("a").Parse(strings.NewReader(test.text))
		if _, ok := errors.AsType[FormatError](err); !ok || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want a format error that holds %q", name, err, test.want)
		}
	}
	broken := io.MultiReader(strings.NewReader("a 1\n"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := NewParser("a").Parse(broken); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, want the reader's error", err)
	}
}

func TestStalledRepliesShareOneBudget(t *testing.T) {
	line := `a{x="` + strings.Repeat("x", MaxLineBytes/2) + "\"} 1\n"
	large := strings.Repeat(line, sharedBytes/len(line)*2/3)
	parser := NewParser("a")
	parse := func(text string) error {
		_, err := parser.Parse(strings.NewReader(text))
		return err
	}
	reply, server := io.Pipe()
	var stalled sync.WaitGroup
	stalled.Go(func() { _, _ = parser.Parse(reply) })
	_, _ = io.WriteString(server, large)
	if crowded, small := parse(large), parse(line); !errors.Is(crowded, errCrowded) || small != nil {
		t.Errorf("beside a stalled reply, a large one got %v and a small one %v", crowded, small)
	}
	server.CloseWithError(io.ErrUnexpectedEOF)
	stalled.Wait()
	if err := parse(large); err != nil || parser.borrowed.Load() != 0 {
		t.Errorf("afterwards got %v, with %d bytes still borrowed", err, parser.borrowed.Load())
	}
}

func TestDeclaredAndSkipped(t *testing.T) {
	const text = "# TYPE s:a gauge\n# TYPE s:h histogram\n# HELP s:b text\ns:x 1\ns_y 1\nother 1\n"
	page, err := NewParser("s:a", "s:b", "s:h_bucket").Counting("s:").Parse(strings.NewReader(text))
	if err != nil || !page.Declares("s:a") || !page.Declares("s:h_bucket") || page.Declares("s:b") || page.Skipped != 2 {
		t.Errorf("got %+v, %v", page, err)
	}
}

func TestReadsWhatTheOfficialClientWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		label := rapid.SampledFrom([]string{"x", "dotted.name"}).Draw(t, "label")
		want := Series{Labels: []Label{{label, rapid.StringOf(rapid.RuneFrom([]rune("an\\\"\n\r {},=#é"))).Draw(t, "text")}}, Value: rapid.Float64().Draw(t, "value")}
		gauge := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "a", Help: want.Labels[0].Value}, []string{label})
		gauge.WithLabelValues(want.Labels[0].Value).Set(want.Value)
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
		page, err := NewParser("a").Parse(&text)
		if got := page.Series("a"); err != nil || len(got) != 1 || got[0].Value != want.Value || !slices.Equal(got[0].Labels, want.Labels) {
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
		page, err := NewParser("a").Parse(strings.NewReader(text))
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
		for _, label := range metric.GetLabel() {
			series.Labels = append(series.Labels, Label{label.GetName(), label.GetValue()})
		}
		all = append(all, series)
	}
	return all, err == nil
}
