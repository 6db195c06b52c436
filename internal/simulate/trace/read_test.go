package trace

import (
	"bytes"
	"compress/gzip"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"github.com/inferscale/inferscale/internal/testkit"
)

// All the fixtures here are synthetic.
const (
	header = "arrival_seconds,duration_seconds\n"
	plain  = header + "0,1.5\n2.5,30\n1200.25,0.25\n"
)

func gzipped(text string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return out.String()
}

func TestEveryFormGivesTheSameRequests(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	want := []Request{{Arrival: 0, Duration: 1.5}, {Arrival: 2.5, Duration: 30}, {Arrival: 1200.25, Duration: 0.25}}
	for name, test := range map[string]struct {
		text    string
		options Options
	}{
		"plain":           {text: plain},
		"gzip":            {text: gzipped(plain)},
		"byte-order mark": {text: "\ufeff" + plain},
		"UTF-16":          {text: utf16},
		"CRLF":            {text: strings.ReplaceAll(plain, "\n", "\r\n")},
		"CR":              {text: strings.ReplaceAll(plain, "\n", "\r")},
		"tabs":            {text: "note\tarrival\tduration\n5\" disk\t0\t1.5\n\t2.5\t30\n\t1200.25\t0.25"},
		"decimal commas":  {text: "arrival;duration\n0;1,5\n2,5;30\n1.200,25;0,25\n"},
		"quoted commas":   {text: header + "0,\"1,5\"\n\"2,5\",30\n\"1\u00a0200,25\",\"0,25\"\n"},
		"title and blanks": {text: "Export of \"jobs\", March\n\nDuration (s), Arrival Seconds,\n\n1.5, 0,\n  \n30, 2.5,\n,,\n" +
			"0.25, \"1,200.25\",\n"},
		"unsorted":           {text: header + "1200.25,0.25\n0,1.5\n2.5,30\n"},
		"units in names":     {text: "arrivalMs,EXEC_TIME_MS\n0,1500\n2500,30000\n1200250,250\n"},
		"units in cells":     {text: "arrival,duration\n0:00:00,1.5s\n0:00:02.5,0.5m\n0:20:00.25,250 ms\n"},
		"Unix milliseconds":  {text: "timestamp,duration\n1700000000000,1.5\n1700000002500,30\n1700001200250,0.25\n"},
		"Unix seconds":       {text: "timestamp,duration\n1700000000,1.5\n1700000002.5,30\n1700001200.25,0.25\n"},
		"dates with zones":   {text: "time,duration\n2024-03-01T00:50:00+01:00,1.5\n2024-02-29 23:50:02.5Z,30\n2024-03-01T00:10:00.25Z,0.25\n"},
		"day first":          {text: "time,duration\n31/01/2024 23:50,1.5\n31/01/2024 23:50:02.5,30\n01/02/2024 00:10:00.25,0.25\n"},
		"month first, given": {"time,duration\n1/2/2024 11:50 PM,1.5\n1/2/2024 23:50:02.5,30\n1/3/2024 00:10:00.25,0.25\n", Options{DateOrder: "mdy"}},
		"named columns": {
			"duration,Queued,took\n9,0,1500\n9,2.5,30000\n9,1200.25,250\n",
			Options{ArrivalColumn: "queued", DurationColumn: "took", DurationUnit: "ms"},
		},
		"JSON Lines": {text: `{"arrival": 0, "duration": 1.5, "tags": [1]}` + "\n\n" + `{"Duration": "30", "arrival": 2.5}` + "\n" +
			`{"arrival": 1200.25, "duration": 25e-2}`},
	} {
		got, err := Read(strings.NewReader(test.text), test.options)
		if diff := cmp.Diff(want, got.Requests, cmpopts.EquateApprox(0, 1e-6)); err != nil || diff != "" {
			t.Errorf("%s: error %v, difference %s", name, err, diff)
		}
	}
}

func TestThreeDecimalsEverywhereAreNotThousands(t *testing.T) {
	for _, rows := range []string{"1,500;2,250\n3,000;4,125\n", "1.500;2.250\n3.000;4.125\n"} {
		got, err := Read(strings.NewReader("arrival;duration\n"+rows), Options{})
		if want := []Request{{Arrival: 1.5, Duration: 2.25}, {Arrival: 3, Duration: 4.125}}; err != nil || !slices.Equal(got.Requests, want) {
			t.Errorf("%q gave %v, %v", rows, got, err)
		}
	}
}

func TestBadRowsGetTheirLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"":     "empty",
		header: "no requests",
		"Title\r\n\r\n" + header + "1,2\r\n3,x\r\n":                   `line 5: duration_seconds "x" is not a number`,
		header + "NaN,2\n":                                            `line 2: arrival_seconds "NaN" is not a number`,
		header + "1,1e999\n":                                          "line 2: duration_seconds",
		header + "1,-2\n":                                             `line 2: duration_seconds "-2" is negative`,
		header + "1,2\n3\n":                                           "line 3: duration_seconds has no value",
		header + "1,5,2,5\n":                                          "line 2: 4 fields under a header of 2",
		header + "1,2\n\"3,4\n5,6\n":                                  "line 3: extraneous or missing \"",
		"arrival\tduration\tnote\n1\t2\t\"a\n3\t4\tb\n":               "line 2: a quote is opened",
		"arrival;duration\n1,5;2\n3.5;4\n":                            `line 3: arrival "3.5" is not a number such as 12,5`,
		"arrival;duration\n950;2\n1.200;4\n":                          `line 3: arrival "1.200" could have a decimal mark or a thousands separator`,
		"time,duration\n01/02/2024 10:00,1\n02/02/2024 10:00,1\n":     "line 3: time \"02/02/2024 10:00\" could have the day or the month first",
		"time,duration\n2024-01-01 10:00,1\n2024-02-30 10:00,1\n":     "line 3: time \"2024-02-30 10:00\" is not a date",
		"time,duration\n2024-01-01 10:00,1\n2024-01-01T11:00:00Z,1\n": "line 3: only one of",
		"time,duration\n45611.7,1\n45611.8,1\n":                       "--arrival-unit d",
		header + "0,1\n1700000000,1\n":                                "line 3: arrival_seconds \"1700000000\" is over the limit of 400 days",
		header + "0,1e12\n":                                           "line 2: the request runs for over 400 days",
		"Title\narrival,latency\n1,2\n":                               "line 2: no column for the duration among: arrival, latency. Name it with --duration-column",
		"time,created_at,duration\n1,2,3\n":                           "columns time and created_at both fit",
		"\x1b[2Jwhen,what\n":                                          "among: ?[2Jwhen, what",
		`{"arrival":1,"duration":2}` + "\n" + `{"arrival":null}`:      "line 2: arrival has no value",
		`{"arrival":1,"duration":2}` + "\n{":                          "line 2: not one JSON object",
		`[{"arrival":1,"duration":2}]`:                                "JSON array",
		"arrival,output_tokens\n1,2.5\n":                              "not a whole number",
		gzipped(plain)[:40]:                                           "cut short",
		"PK\x03\x04":                                                  "export it as CSV",
		header + strings.Repeat("1", maxLineBytes+1):                  "line 2: longer than the limit",
	} {
		if _, err := Read(strings.NewReader(text), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %s", text, err, want)
		}
	}
}

func TestSizeIsLimitedAfterDecompression(t *testing.T) {
	bomb := gzipped(plain + strings.Repeat("\n", 2<<20))
	if _, err := read(strings.NewReader(bomb), Options{}, 1<<20); err == nil || !strings.Contains(err.Error(), "limit of 1 MiB uncompressed") {
		t.Errorf("%d bytes that expand to 2 MiB gave %v", len(bomb), err)
	}
}

func TestRequestsAreLimited(t *testing.T) {
	full := sheet{lines: make([]int, maxRequests)}
	if err := full.add(7, nil); err == nil || !strings.Contains(err.Error(), "line 7: the trace is over the limit") {
		t.Error(err)
	}
}

func TestPublicTracesGiveTheScenariosMadeFromThem(t *testing.T) {
	for public, scenario := range map[string]string{
		"genai.csv.gz": "genai.csv.gz", "azure_conv.csv.gz": "conv.csv.gz", "azure_code.csv.gz": "code.csv.gz", "mooncake_conv.jsonl.gz": "mooncake.csv.gz",
	} {
		var totals [2][3]float64
		for i, path := range []string{testkit.Data(t, "traces", "public", public), testkit.Data(t, "traces", "scenarios", scenario)} {
			found, err := ReadFile(path, Options{})
			if err != nil {
				t.Fatal(err)
			}
			requests := found.Requests
			totals[i] = [3]float64{float64(len(requests)), requests[len(requests)-1].Arrival - requests[0].Arrival}
			for _, request := range requests {
				totals[i][2] += request.Duration
			}
		}
		if diff := cmp.Diff(totals[1], totals[0], cmpopts.EquateApprox(1e-3, 0)); diff != "" {
			t.Errorf("%s: count, span and work differ: %s", public, diff)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		plain, gzipped(plain), "arrival;duration\n1.200,5;1m\n", "time\truntime\n31/01/2024 10:00\t0:01:30\n",
		`{"timestamp":40,"input_length":5,"output_length":3}`,
		"date,start,end\n31.01.24,23:59:00,0:01:00\n", "day,time,duration\n1,2:05 PM,1\n2,1:00 AM,1\n",
		"time,duration\n23:59:00,1\n00:01:00,1\n", "start,end\n1700000000000,1700000001000\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		found, err := read(strings.NewReader(text), Options{}, 1<<20)
		if err != nil {
			return
		}
		previous := 0.0
		for _, r := range found.Requests {
			if sum := r.Arrival + r.Duration + r.InputTokens + r.OutputTokens; math.IsNaN(sum) || math.IsInf(sum, 0) ||
				r.Arrival < previous || r.Duration < 0 || max(r.Arrival, r.Duration) > MaxSpan.Seconds() {
				t.Fatalf("accepted %+v after an arrival at %g", r, previous)
			}
			previous = r.Arrival
		}
	})
}
