package trace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// reading is a synthetic file, with "|" between its lines, and what it must give.
type reading struct {
	name, text string
	options    Options
	// want has each request's arrival and duration in turn.
	want []float64
	// stated is part of an assumption that must be made, if there is one.
	stated string
}

func readLines(text string, options Options) (Trace, error) {
	return Read(strings.NewReader(strings.ReplaceAll(text, "|", "\n")), options)
}

func expectReadings(t *testing.T, readings []reading) {
	t.Helper()
	for _, r := range readings {
		found, err := readLines(r.text, r.options)
		var got []float64
		for _, request := range found.Requests {
			got = append(got, request.Arrival, request.Duration)
		}
		if err != nil || !cmp.Equal(got, r.want, cmpopts.EquateApprox(0, 1e-6)) {
			t.Errorf("%s: got %v and %v, want %v", r.name, got, err, r.want)
		}
		if !strings.Contains(fmt.Sprint(found.Assumptions), r.stated) {
			t.Errorf("%s: no %q in %v", r.name, r.stated, found.Assumptions)
		}
	}
}

func TestSeparateDatesAndTimes(t *testing.T) {
	// The second request comes two days and an hour after the first.
	want := []float64{0, 1, 49 * 3600, 2}
	const stated = "holds the date of time (--date-column)"
	expectReadings(t, []reading{
		{"ISO", "date,time,duration|2024-01-30,09:00:00,1|2024-02-01,10:00:00,2", Options{}, want, stated},
		{"day first", "date;time;duration|30.01.2024;09:00;1|01.02.2024;10:00;2", Options{}, want, "has the day first"},
		{"month first", "date,time,duration|1/30/24,9:00 am,1|2/1/24,10:00 AM,2", Options{}, want, "has the month first"},
		{"compact", "time,date,duration|09:00:00,20240130,1|10:00:00,20240201,2", Options{}, want, stated},
		{"at midnight", "date,time,duration|2024-01-30 00:00:00,9:00:00,1|2024-02-01 00:00:00,10:00:00,2", Options{}, want, stated},
		{"zones", "date,time,duration|2024-01-30,09:00:00Z,1|2024-02-01,11:00:00+01:00,2", Options{}, want, stated},
		{"day numbers", "day,time,duration|1,09:00:00,1|3,10:00:00,2", Options{}, want, stated},
		{"one weekday", "day,time,duration|Mon,00:00:00,1|Mon,00:00:05,2", Options{}, []float64{0, 1, 5, 2}, "of one day"},
		{"named", "on,at,duration|2024-01-30,09:00,1|2024-02-01,10:00,2", Options{DateColumn: "on", ArrivalColumn: "at"}, want, ""},
		{"seconds of the day", "date,time,duration|2024-01-30,0,1|2024-02-01,3600,2", Options{DateColumn: "date"}, want, ""},
		{
			"seconds that run on", "date,time,duration|2024-01-30,0,1|2024-02-01,176400,2", Options{}, want,
			"date is not needed (--date-column)",
		},
		{"a needless date", "date,timestamp,duration|,2024-01-30 09:00,1|x,2024-02-01 10:00,2", Options{}, want, "UTC"},
		{"a date alone", "date,duration|2024-01-30 09:00,1|2024-02-01 10:00,2", Options{}, want, "date holds the arrival"},
	})
}

func TestTimesOfDay(t *testing.T) {
	const header = "time,duration|"
	night := []float64{0, 1, 300, 1, 900, 1, 1200, 1}
	const officeHours = header + "09:00:00,1|17:00:00,1|09:00:00,1|17:00:00,1"
	expectReadings(t, []reading{
		{"midnight", header + "23:50:00,1|23:55:00,1|00:05:00,1|00:10:00,1", Options{}, night, "a new day starts"},
		{"twelve hours", header + "11:50 PM,1|11:55 PM,1|12:05 AM,1|12:10 AM,1", Options{}, night, "--time-of-day"},
		{"newest first", header + "00:10:00,1|00:05:00,1|23:55:00,1|23:50:00,1", Options{}, night, "a new day starts"},
		{"a late row", header + "23:50:00,1|00:05:00,1|23:55:00,1|00:10:00,1", Options{}, night, "a new day starts"},
		{"no seconds", header + "23:50,1|23:55,1|00:05,1|00:10,1", Options{TimeOfDay: inOrder}, night, ""},
		{"one long day", header + "00:10:00,1|23:50:00,1", Options{}, []float64{600, 1, 85800, 1}, "all rows are of one day"},
		{"one day, given", header + "23:50:00,1|00:10:00,1", Options{TimeOfDay: oneDay}, []float64{600, 1, 85800, 1}, ""},
		{"out of order", officeHours, Options{}, []float64{32400, 1, 32400, 1, 61200, 1, 61200, 1}, "out of order"},
		{"in order, given", officeHours, Options{TimeOfDay: inOrder}, []float64{0, 1, 28800, 1, 86400, 1, 115200, 1}, ""},
		{"elapsed", header + "23:00:00,1|25:00:00,1", Options{}, []float64{82800, 1, 90000, 1}, "--count-from"},
	})
}

func TestUnitsAndDateForms(t *testing.T) {
	const lengths = "timestamp,input_length,output_length|"
	const spring = "time,duration|2024-03-31 01:30,1|2024-03-31 03:30,1"
	expectReadings(t, []reading{
		{"Mooncake", lengths + "0,0,100|7200,0,100", Options{}, []float64{0, 3, 7.2, 3}, "in milliseconds, as in Mooncake"},
		{"Qwen-Bailian", lengths + "0.0,0,100|7200.5,0,100", Options{}, []float64{0, 3, 7200.5, 3}, "in seconds (--arrival-unit)"},
		{
			"Qwen-Bailian in whole seconds", `{"parent_chat_id":-1,"timestamp":8,"input_length":0,"output_length":100}`,
			Options{}, []float64{8, 3}, "in seconds",
		},
		{"Unix times", lengths + "1700000000,0,100|1700007200,0,100", Options{}, []float64{0, 3, 7200, 3}, "Unix time in seconds"},
		{
			"BurstGPT", "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type|5,a,1000,100,1100,b",
			Options{}, []float64{5, 3.1}, "Response tokens holds the output tokens (--output-tokens-column)",
		},
		{"Vidur", "arrived_at,num_prefill_tokens,num_decode_tokens|0.5,1000,100", Options{}, []float64{0.5, 3.1}, "30 ms per"},
		{"no prompts", "arrival,tokens_in,output_tokens|0,1000,100", Options{}, []float64{0, 3}, "no input tokens"},
		{"needless tokens", "arrival,duration,request_tokens|0,1,n/a", Options{}, []float64{0, 1}, "is left out"},
		{"uptime", "ts,duration|864000,1", Options{}, []float64{864000, 1}, "240h0m0s before the first request (--count-from)"},
		{"uptime, given", "ts,duration|864000,1", Options{CountFrom: fromFirst}, []float64{0, 1}, ""},
		{"three decimals", "arrival;duration|1.500;2.000", Options{}, []float64{1.5, 2}, "--decimal-mark"},
		{"compact", "ts,duration|20240131235959,1|20240201000001,1", Options{}, []float64{0, 1, 2, 1}, ""},
		{"dots", "ts,duration|01.02.2024 10:00,1|02.02.2024 10:00,1", Options{}, []float64{0, 1, 86400, 1}, "day first"},
		{
			"dots, given", "ts,duration|02.01.2024 10:00,1|02.02.2024 10:00,1", Options{DateOrder: monthFirst},
			[]float64{0, 1, 86400, 1}, "",
		},
		{"year first", "ts,duration|24/01/31 10:00,1|24/02/01 10:00,1", Options{DateOrder: yearFirst}, []float64{0, 1, 86400, 1}, ""},
		{"one open day", "ts,duration|01/02/2024 10:00,1|01/02/2024 10:01,1", Options{}, []float64{0, 1, 60, 1}, ""},
		{"summer time", spring, Options{}, []float64{0, 1, 7200, 1}, "--time-zone"},
		{"summer time, given", spring, Options{TimeZone: "Europe/Berlin"}, []float64{0, 1, 3600, 1}, ""},
	})
}

func TestStartsAndEnds(t *testing.T) {
	want := []float64{0, 30, 50, 20.5}
	const stated = "(--start-column and --end-column)"
	expectReadings(t, []reading{
		{"numbers", "start,end|0,30|50,70.5", Options{}, want, "a request runs from start to end"},
		{"units", "start_ms,end_s|0,30|50000,70.5", Options{}, want, stated},
		{"Unix times", "startTime,endTime|1700000000000,1700000030000|1700000050000,1700000070500", Options{}, want, stated},
		{
			"dates", "start_date,end_date|01/12/2024 23:59:00,01/12/2024 23:59:30|01/12/2024 23:59:50,01/13/2024 00:00:10.5",
			Options{}, want, "has the month first",
		},
		{"times of day", "start,end|23:59:00,23:59:30|23:59:50,00:00:10.5", Options{CountFrom: fromFirst}, want, stated},
		{"one date", "date,start,end|2024-01-12,23:59:00,23:59:30|2024-01-12,23:59:50,00:00:10.5", Options{}, want, stated},
		{
			"two dates", "start_date,start_time,end_date,end_time|2024-01-12,10:00,2024-01-14,10:00", Options{},
			[]float64{0, 2 * 86400}, stated,
		},
		{"waiting", "enqueued_at,started_at,finished_at|0,10,40|50,55,75.5", Options{}, want, "from started_at to finished_at"},
		{"no start", "arrival,end|0,30|50,70.5", Options{}, want, "with no waiting"},
		{"beside tokens", "start,end,output_tokens|0,30,1|50,70.5,1", Options{}, want, stated},
		{"tokens before an end", "arrival,end,output_tokens|0,30,100", Options{}, []float64{0, 3}, "--end-column"},
		{"a duration first", "start,end,duration|0,,30|50,,20.5", Options{}, want, "start holds the arrival"},
		{"named", "ts,a,b,duration|0,1,31,9|50,51,71.5,9", Options{StartColumn: "a", EndColumn: "b"}, want, ""},
	})
}

func TestAFileThatLeavesNothingOpenNeedsNoAssumption(t *testing.T) {
	for text, options := range map[string]Options{
		plain: {},
		"arrival,duration|2024-01-01T10:00:00Z,1m30s": {},
		"when,took|100,1": {
			ArrivalColumn: "when", DurationColumn: "took", ArrivalUnit: "s", DurationUnit: "ms", CountFrom: fromZero,
		},
	} {
		found, err := readLines(text, options)
		if err != nil || len(found.Assumptions) > 0 {
			t.Errorf("%q: %v, %v", text, found.Assumptions, err)
		}
	}
}

func TestWhatCannotBeGuessedIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"date,time,duration|01/02/2024,10:00,1|02/02/2024,10:00,1": `line 3: date "02/02/2024" could have the day or`,
		"date,time,duration|2024-01-01,10:00,1|,11:00,1":           "line 3: date has no value",
		"date,time,duration|2024-01-01,10:00,1|2024-01-01,25:00,1": `line 3: time "25:00" is not`,
		"day,time,duration|Mon,10:00:00,1|Tue,10:00:00,1":          `line 2: day "Mon"`,
		"month,day,time,duration|1,31,9:00:00,1|2,1,9:00:00,1":     "only part of a date",
		"date,hour,duration|2024-01-01,10,1":                       "--date-column and --arrival-column",
		"ts,duration|20240131,1|20240201,1":                        "is not a date and time",
		"time,duration|17:03,1":                                    "--time-of-day",
		"ts,duration|1.70001E+12,1|1.70002E+12,1":                  "has lost its last digits",
		"start,end|01/02/2024 23:00,02/02/2024 01:00":              "could have the day or the month first",
		"start,end|10,5":                                  `line 2: end "5" is before start "10"`,
		"start,end|10:00:05,10:00:00":                     "is before",
		"start,end|1,2|3,":                                "line 3: end has no value",
		"start,end|2024-01-01 10:00,2024-01-01T10:05:00Z": "time zone to both",
		"start,end|5,1700000000":                          "is not written like",
	} {
		_, err := readLines(text, Options{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}
