// Package page renders the read-only status page. It has no script and loads nothing.
package page

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/inferscale/inferscale/internal/policy/words"
	"github.com/inferscale/inferscale/internal/view/inspect"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

const (
	perPage = 20
	// maxTriggers of one workload are drawn, since a caller can make thousands.
	maxTriggers = 8
)

var (
	//go:embed page.html
	source string
	//go:embed page.css
	style string
)

type handler struct {
	registry inspect.Lister
	template *template.Template
	policy   string
}

// New returns the handler of the page. All its links are queries on its own address, so it works
// under any path prefix.
func New(registry inspect.Lister) http.Handler {
	sum := sha256.Sum256([]byte(style))
	return &handler{
		registry: registry,
		template: template.Must(template.New("page").Funcs(template.FuncMap{
			"style": func() template.CSS { return template.CSS(style) }, //nolint:gosec // Our own file.
			"facts": inspect.Facts, "vote": inspect.Vote, "why": inspect.Why, "events": inspect.Events,
			"lateJobs": inspect.LateJobs, "lateJobsNote": inspect.LateJobsNote, "totals": inspect.TotalFacts,
			"stories": inspect.Stories, "duration": inspect.Duration, "plural": words.Counted[int], "join": strings.Join,
		}).Parse(source)),
		policy: "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) +
			"'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	}
}

// content is what the template shows.
type content struct {
	Query query
	Clock string
	// Total and Troubled count all workloads, and Matching those that pass the query's filters.
	Total, Troubled, Matching int
	Pages                     int
	Cards                     []card
	// Totals is over all that match, and nil in a detailed view.
	Totals *inferscalev1.Totals
	// Notice says why there are no cards.
	Notice string
}

type card struct {
	*inferscalev1.Workload
	Wants, Summary, State string
	// Alarm is set while the error budget is overspent.
	Alarm            string
	Troubled, Detail bool
	Link             string
	Charts           []template.HTML
	Panels           []panel
	// Others counts the triggers that have no panel.
	Others int
}

type panel struct {
	*inferscalev1.Trigger
	Origin string
	Detail bool
	// Scorecard is the workload's, and stands beside its first trigger.
	Scorecard inspect.Scorecard
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	objects, now := inspect.Workloads(h.registry), time.Now()
	c := content{Query: parseQuery(r.URL.Query()), Clock: inspect.Clock(now), Total: len(objects)}
	code := http.StatusOK
	if q := c.Query; !q.Detail {
		c.list(objects, now)
	} else if i, found := inspect.Find(objects, q.Namespace, q.Name); found {
		c.Cards = []card{newCard(objects[i], q, now)}
	} else {
		code, c.Notice = http.StatusNotFound, "Not found: "+inspect.Missing(objects, q.Namespace, q.Name)
	}

	var body bytes.Buffer
	if err := h.template.Execute(&body, c); err != nil {
		http.Error(w, "a bug in the page of inferscale: "+err.Error(), http.StatusInternalServerError)
		return
	}
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", h.policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(code)
	_, _ = w.Write(bytes.Map(visible, body.Bytes())) // A reader that left needs no error.
}

// visible replaces the characters with which a user's text could hide or reorder what is around it.
func visible(r rune) rune {
	if unicode.IsControl(r) && !unicode.IsSpace(r) || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r) {
		return unicode.ReplacementChar
	}
	return r
}

// urgency orders the list.
type urgency int

const (
	isTroubled urgency = iota
	isOverBudget
	isFine
)

func urgencyOf(w inspect.Workload) urgency {
	switch {
	case w.Troubled():
		return isTroubled
	case w.IsOverBudget():
		return isOverBudget
	}
	return isFine
}

// list puts the workloads that need attention first, and otherwise keeps their order.
func (c *content) list(workloads []inspect.Workload, now time.Time) {
	search := strings.ToLower(c.Query.Search)
	var byUrgency [isFine + 1][]inspect.Workload
	for _, w := range workloads {
		urgency := urgencyOf(w)
		if urgency != isFine {
			c.Troubled++
		}
		isWanted := urgency != isFine || !c.Query.Problems
		if isWanted && (search == "" || strings.Contains(strings.ToLower(w.Namespace+"/"+w.Name), search)) {
			byUrgency[urgency] = append(byUrgency[urgency], w)
		}
	}
	matching := slices.Concat(byUrgency[:]...)
	c.Matching, c.Pages = len(matching), (len(matching)+perPage-1)/perPage
	c.Totals = inspect.TotalsOf(matching)
	c.Query.Page = max(min(c.Query.Page, c.Pages), 1)
	for _, w := range matching[(c.Query.Page-1)*perPage : min(c.Query.Page*perPage, len(matching))] {
		c.Cards = append(c.Cards, newCard(w, c.Query, now))
	}
	switch {
	case c.Total == 0:
		c.Notice = "No workloads. " + inspect.WhyAbsent
	case c.Matching == 0:
		c.Notice = "No workload matches."
	}
}

// newCard shows every trigger in a detailed view, and otherwise the one that explains the count.
func newCard(w inspect.Workload, q query, now time.Time) card {
	convert := w.Summary
	if q.Detail {
		convert = w.Detail
	}
	view := convert(now)
	lead := inspect.Lead(view)
	d := view.GetTriggers()[lead].GetDecision()
	c := card{
		Workload: view, Wants: inspect.Wants(view), Summary: d.GetSummary(), State: inspect.StateOf(view, d),
		Troubled: urgencyOf(w) != isFine, Link: q.Workload(w.Namespace, w.Name), Detail: q.Detail,
	}
	switch {
	case view.GetPaused():
		c.Summary = inspect.PausedNote
	case view.GetOverBudget():
		c.Alarm = inspect.OverBudgetNote
	}

	line := timeline{points: w.Shown[lead].Points(), episodes: w.Episodes(), forecast: d.GetForecast(), now: now}
	if q.Day {
		line.points = w.History.Points()
	}
	c.Charts = line.charts(w.Shown[lead], !q.Detail)
	for i, t := range view.GetTriggers() {
		if i == lead || q.Detail && i < maxTriggers {
			c.Panels = append(c.Panels, panel{Trigger: t, Origin: inspect.Origin(t, now), Detail: q.Detail})
		}
	}
	c.Panels[0].Scorecard = inspect.ScorecardOf(view)
	c.Others = len(w.Shown) - len(c.Panels)
	return c
}
