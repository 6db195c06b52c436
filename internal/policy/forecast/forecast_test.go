package forecast

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/inferscale/inferscale/internal/state"
	"github.com/inferscale/inferscale/internal/state/link"
	statev1 "github.com/inferscale/inferscale/proto/inferscale/state/v1"
)

const (
	step, batchLength = 30 * time.Second, 5 * time.Minute
	usualTime         = 2 * time.Hour
)

var (
	monday = time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)
	sizing = Sizing{PerReplica: 1, Slots: 1, Startup: 5 * time.Minute}
)

// player feeds samples of jobs that run for 10 s.
type player struct {
	Learned
	now time.Time
}

// play samples for a while. rate is in jobs a second, and is negative while they cannot be counted.
func (p *player) play(length time.Duration, rate func(at time.Time) float64) {
	for range length / step {
		p.now = p.now.Add(step)
		p.Recall(p.now)
		if jobs := rate(p.now) * step.Seconds(); jobs >= 0 {
			p.Watch(Sample{
				Now: p.now, Seconds: step.Seconds(), Arrived: jobs, Finished: jobs, Work: 10 * jobs,
				Span: 30, Startup: sizing.Startup, IsAsleep: true,
			})
		}
	}
}

// playDay takes one letter of a calendar. It returns the replicas that were asked for one start before the usual time.
func (p *player) playDay(letter rune) (ahead int) {
	start := p.now.Add(usualTime + map[rune]time.Duration{'L': time.Hour, 'E': -time.Hour}[letter])
	rate := func(at time.Time) float64 {
		if letter == '?' {
			return -1
		}
		if at.Before(start) || at.Sub(start) >= batchLength {
			return 0
		}
		return map[rune]float64{'x': 1, 'L': 1, 'E': 1, '2': 2, '9': 9}[letter]
	}
	p.play(usualTime-sizing.Startup, rate)
	outlook := p.Outlook(sizing)
	ahead, _ = outlook.Floor(p.now)
	p.play(day-usualTime+sizing.Startup, rate)
	return ahead
}

// A calendar has a letter for each day: x is the usual batch, 2 and 9 are that many times as large, L is an hour
// later and E an hour earlier, . is none, and ? a day that was not watched. Below it, 1 is replicas for the usual batch.
func TestWhichDaysAreForeseen(t *testing.T) {
	for _, c := range []struct{ name, calendar, want string }{
		{"from the third day", "xxxx", "..11"},
		{"once is no pattern", "x.........", ".........."},
		{"a holiday", "xxxx.xx", "..11111"},
		{"it stops early", "xxxx..........", "..1111.111...."},
		{"it stops after weeks", "xxxxxxxxxxxxxxx...............", "..1111111111111111............"},
		{"weekdays", "xxxxx..xxxxx..xxxxx..xx", "..11111111111111111..11"},
		{"weekdays and a long weekend", "xxxxx..xxxx....xxxx..xx", "..11111111111.11111.111"},
		{"Mondays", "x......x......x......x.", "..............1......1."},
		{"an outage", "xxx????xx", "..1111111"},
		{"it doubles", "xxx222", "..1122"},
		{"one giant", "xxx9xx", "..1111"},
		{"the clocks go back", "EEEExxx", ".....11"},
		{"the clocks go forward", "LLLLxxx", ".....11"},
		{"the clocks change on a Sunday", "EEEEE..EEEEE..xxxxx..xx", "...............11111111"},
		{"one late night", "xxxxLxx", "..11111"},
	} {
		t.Run(c.name, func(t *testing.T) {
			p, got := player{now: monday}, ""
			for _, letter := range c.calendar {
				// The usual batch fills 10 replicas, and gets one to spare.
				got += string(".123456789"[p.playDay(letter)/11])
			}
			if got != c.want {
				t.Errorf("\n%s gives\n%s, want\n%s", c.calendar, got, c.want)
			}
		})
	}
}

func afterTwoNights() *player {
	p := &player{now: monday}
	p.playDay('x')
	p.playDay('x')
	return p
}

func TestReplicasComeOneStartAheadAndGoIfNoLoadDoes(t *testing.T) {
	p := afterTwoNights()
	due, asked := p.now.Add(usualTime), []time.Time(nil)
	p.play(day-time.Hour, func(at time.Time) float64 {
		outlook := p.Outlook(sizing)
		if replicas, _ := outlook.Floor(at); replicas > 0 {
			asked = append(asked, at)
		}
		return 0
	})
	if from, until := asked[0].Sub(due), asked[len(asked)-1].Sub(due); from != -9*time.Minute || until > 8*time.Minute {
		t.Errorf("replicas are asked for from %s until %s after the usual time", from, until)
	}
}

func TestTheReplicasFollowWhatOneCanServe(t *testing.T) {
	p, wider := afterTwoNights(), sizing
	wider.PerReplica, wider.Slots = 4, 4
	outlook := p.Outlook(wider)
	replicas, rise := outlook.Floor(p.now.Add(usualTime))
	const reason = "a rise to 1.00 requests a second is expected at 02:00 UTC, as on Tue 5 Jan, Mon 4 Jan"
	if replicas != 3 || rise.Reason() != reason {
		t.Errorf("%d replicas, because %s", replicas, rise.Reason())
	}
}

func TestASteadyOrSmoothLoadHasNoRises(t *testing.T) {
	p, random := player{now: monday}, rand.New(rand.NewPCG(1, 1))
	p.play(4*day, func(at time.Time) float64 {
		sinceNoon := at.Sub(at.Truncate(day).Add(day / 2)).Abs()
		return (10 - 0.7*sinceNoon.Hours()) * (0.9 + 0.2*random.Float64())
	})
	if len(p.history.rises) != 1 || p.LargestRoutine() != 0 {
		t.Errorf("besides the first load, it found %+v", p.history.rises[1:])
	}
}

func TestBatchesAtRandomTimesAreSeldomForeseen(t *testing.T) {
	const days = 100
	p, random, foreseen := player{now: monday}, rand.New(rand.NewPCG(2, 2)), 0
	for range days {
		outlook := p.Outlook(sizing)
		for range outlook.Ahead(p.now) {
			foreseen++
		}
		start := p.now.Add(time.Duration(random.Float64() * float64(23*time.Hour)))
		p.play(day, func(at time.Time) float64 {
			if at.After(start) && at.Sub(start) <= batchLength {
				return 1
			}
			return 0
		})
	}
	if foreseen > days/5 {
		t.Errorf("%d rises were expected in %d days", foreseen, days)
	}
}

func TestAClockThatIsSetBackLeavesTheHistoryInOrder(t *testing.T) {
	p := afterTwoNights()
	p.playDay('x')
	p.now = p.now.Add(-2 * day)
	p.playDay('x')
	if ahead := p.playDay('x'); ahead != 11 || len(p.history.rises) != 3 {
		t.Errorf("%d replicas from %+v", ahead, p.history.rises)
	}
}

func TestTheFullestHistoryIsSavedInAFewKilobytes(t *testing.T) {
	p, random := player{now: monday}, rand.New(rand.NewPCG(3, 3))
	p.play(16*day+20*time.Minute, func(at time.Time) float64 {
		if at.Sub(monday)%(45*time.Minute) < time.Minute {
			return 1 + random.Float64()
		}
		return 0
	})
	saved := new(statev1.Forecast)
	p.Link(link.Saving(), saved)
	entry, err := state.Encode(&statev1.Workload{Triggers: []*statev1.Trigger{{Queue: &statev1.Queue{Forecast: saved}}}}, p.now)
	if err != nil || len(saved.GetRises()) != mostRises || len(entry) > 6<<10 {
		t.Fatalf("%d rises take %d bytes: %v", len(saved.GetRises()), len(entry), err)
	}
	t.Logf("%d rises take %d bytes", mostRises, len(entry))

	var restored Learned
	restored.Link(link.Restoring(day), saved)
	restored.Recall(p.now)
	p.recalledAt = time.Time{}
	p.Recall(p.now)
	isSame := func(a, b Expected) bool { return a.From.Equal(b.From) }
	if len(p.recalled.coming) < 32 || !slices.EqualFunc(p.recalled.coming, restored.recalled.coming, isSame) {
		t.Errorf("it expected %d rises, and now %d", len(p.recalled.coming), len(restored.recalled.coming))
	}
}

func TestRisesThatAClockPutsInTheFutureAreDropped(t *testing.T) {
	p := afterTwoNights()
	p.Recall(p.now.Add(-10 * day))
	if len(p.history.rises) > 0 {
		t.Errorf("it keeps %+v", p.history.rises)
	}
}
