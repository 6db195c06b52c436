package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/spelling"
)

// role is what a column is for.
type role int

const (
	arrivalRole role = iota
	durationRole
	inputRole
	outputRole
	startRole
	endRole
	// The dates that go with an arrival, a start or an end that is only a time of day.
	dateRole
	startDateRole
	endDateRole
	roleCount
)

// search is how to find one role's column.
type search struct {
	// holds is what the column holds, in words.
	holds       string
	flag, given string
	// ranks lists the usual names, folded and with no unit. A name wins over those of later ranks.
	ranks [][]string
}

func searches(o Options) [roleCount]search {
	start := []string{
		"start", "starttime", "started", "startedat", "startat", "starttimestamp", "startts", "begin", "begintime",
	}
	end := []string{
		"end", "endtime", "ended", "endedat", "endat", "endtimestamp", "endts", "stop", "stoptime",
		"finish", "finishtime", "finished", "finishedat", "completedat", "completiontime",
	}
	return [roleCount]search{
		arrivalRole: {"the arrival time", "--arrival-column", o.ArrivalColumn, [][]string{
			{"arrival"},
			{
				"arrivaltime", "arrivedat", "timestamp", "ts", "time", "datetime", "gmtcreate",
				"createdat", "enqueuedat", "submittedat",
			},
			{"arrivaltimestamp", "submit", "submittime", "queuedat", "enqueuetime", "receivedat", "timeofday"},
			{"metadatarequeststart"},
			start,
			{"startdate"},
			{"date"},
		}},
		durationRole: {"the duration", "--duration-column", o.DurationColumn, [][]string{
			{"duration"},
			{"exectime", "executiontime", "runtime", "servicetime", "processingtime"},
		}},
		inputRole: {"the input tokens", "--input-tokens-column", o.InputTokensColumn, [][]string{
			{"inputtokens"},
			{"contexttokens", "prompttokens", "inputlength"},
			{"requesttokens", "numprefilltokens", "prefilltokens", "numprompttokens", "numinputtokens", "inputlen"},
			{"metricsinputsequencelength"},
		}},
		outputRole: {"the output tokens", "--output-tokens-column", o.OutputTokensColumn, [][]string{
			{"outputtokens"},
			{"generatedtokens", "completiontokens", "outputlength"},
			{"responsetokens", "numdecodetokens", "decodetokens", "numoutputtokens", "outputlen"},
			{"metricsoutputsequencelength"},
		}},
		startRole: {"the start", "--start-column", o.StartColumn, [][]string{start, {"startdate"}}},
		endRole:   {"the end", "--end-column", o.EndColumn, [][]string{end, {"enddate"}}},
		dateRole: {"the date", "--date-column", o.DateColumn, [][]string{
			{"date"},
			{"arrivaldate", "createddate", "submitdate", "requestdate", "eventdate", "logdate", "dt"},
			{"startdate"},
			{"day"},
		}},
		startDateRole: {ranks: [][]string{{"startdate"}}},
		endDateRole:   {ranks: [][]string{{"enddate"}, {"finishdate"}}},
	}
}

// matches returns the columns that could fill the role.
func (s search) matches(names []string) []*column {
	var best []*column
	bestRank := len(s.ranks)
	for index, name := range names {
		stem, unit := splitUnit(name)
		rank := s.rankOf(name, stem)
		if rank < 0 || rank > bestRank {
			continue
		}
		if rank < bestRank {
			best, bestRank = nil, rank
		}
		best = append(best, &column{name: printable(name), index: index, unit: unit})
	}
	return best
}

// rankOf returns -1 for a name that does not fit.
func (s search) rankOf(name, stem string) int {
	switch {
	case s.given == "":
		return slices.IndexFunc(s.ranks, func(usual []string) bool { return slices.Contains(usual, stem) })
	case name == s.given:
		return 0
	case fold(name) == fold(s.given):
		return 1
	}
	return -1
}

// newSheet finds the columns among a header's names.
func newSheet(names []string, options Options) (*sheet, error) {
	s := &sheet{options: options}
	if err := s.find(names, arrivalRole, durationRole, inputRole, outputRole, dateRole); err != nil {
		return nil, err
	}
	arrival := s.columns[arrivalRole]
	if arrival == nil {
		return nil, missingColumn(names, "the arrival time", "--arrival-column")
	}
	if s.needsEnd(names) {
		if err := s.find(names, startRole, endRole, startDateRole, endDateRole); err != nil {
			return nil, err
		}
		if s.columns[endRole] == nil {
			return nil, missingColumn(names, "the duration",
				"--duration-column, or the end with --end-column, or token counts with --output-tokens-column")
		}
		s.columns[durationRole] = nil
	}
	hasName := func(folded string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return fold(name) == folded })
	}
	s.hasMonths = hasName("month")
	// Qwen-Bailian's traces add chat ids to Mooncake's names, and count in seconds.
	s.hasMooncakeNames = fold(arrival.name) == "timestamp" && hasName("outputlength") && !hasName("parentchatid")
	return s, nil
}

// needsEnd tells whether durations are to come from a column of ends. Token counts come first, unless
// the file is one of starts and ends: the time from an arrival to an end includes waiting.
func (s *sheet) needsEnd(names []string) bool {
	switch {
	case cmp.Or(s.options.StartColumn, s.options.EndColumn) != "":
		return true
	case s.columns[durationRole] != nil:
		return false
	case s.columns[outputRole] == nil:
		return true
	}
	all := searches(s.options)
	isArrival := func(c *column) bool { return c.index == s.columns[arrivalRole].index }
	arrivalIsStart := slices.ContainsFunc(all[startRole].matches(names), isArrival)
	namesTokens := s.options.OutputTokensColumn != ""
	return arrivalIsStart && !namesTokens && len(all[endRole].matches(names)) > 0
}

func (s *sheet) find(names []string, roles ...role) error {
	all := searches(s.options)
	for _, role := range roles {
		search := all[role]
		found := search.matches(names)
		switch {
		// A date may well not be needed, so two of them are no reason to refuse the file.
		case len(found) > 1 && role < dateRole:
			return fmt.Errorf("columns %s and %s both fit: name one with %s, or rename one",
				found[0].name, found[1].name, search.flag)
		case len(found) > 0:
			s.columns[role] = found[0]
		case search.given != "":
			if meant := nearestName(search.given, names); meant != "" {
				return fmt.Errorf("no column for %s %q: did you mean %q?", search.flag, search.given, meant)
			}
			return missingColumn(names, fmt.Sprintf("%q", search.given), search.flag)
		}
	}
	return nil
}

// nearestName returns the name that a flag probably meant, or "". It may have left out a nested field's path.
func nearestName(given string, names []string) string {
	for _, name := range names {
		if strings.HasSuffix(name, "."+given) {
			return printable(name)
		}
	}
	const mostSlips = 3
	return spelling.Nearest(given, names, min(mostSlips, len(given)/4))
}

func missingColumn(names []string, what, flags string) error {
	return fmt.Errorf("no column for %s among: %s. Name it with %s", what, printable(strings.Join(names, ", ")), flags)
}

// assumeColumn records the choice of a role's column, unless the user named it or it has the role's own name.
func (s *sheet) assumeColumn(role role) {
	search, c := searches(s.options)[role], s.columns[role]
	if c == nil || search.given != "" {
		return
	}
	stem, _ := splitUnit(c.name)
	if stem != search.ranks[0][0] {
		s.assume(search.flag, "%s holds %s", c.name, search.holds)
	}
}
