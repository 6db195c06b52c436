package engines

// budget keeps the account of misses over about a day.
type budget struct {
	tails tails
	// windows is how long the account has been kept, and fades with it.
	windows float64
}

func (b *budget) record(finished *tails, passed elapsedWindows) {
	kept := passed.keeps(dayWindows)
	b.tails.add(kept, finished)
	b.windows = kept*b.windows + float64(passed)
}

// allowance returns the share of misses to plan for: more than the aim while misses have been saved, and
// less while they are owed.
func (b *budget) allowance(missed, aim float64) float64 {
	allowed := aim - keepBack*aim + (aim-missed)*b.windows/repayWindows
	return min(clamp(allowed, leastAllowed*aim, mostAllowed*aim), 0.5)
}
