package queue

// Tuning holds the constants of learned sizing that test/bench/sizing fits. docs/design/queue-sizing.md has the rule.
type Tuning struct {
	// UsableTarget is the share of the target that a wait and a long job may take together.
	UsableTarget float64

	// The pressure is zero with PlannedSpending of the budget spent, and 1 with PressureRange more.
	PlannedSpending, PressureRange float64
	// MostCaution is Budget.Caution at a pressure of 1.
	MostCaution float64
	// The slack is divided by 1 + SlackCut times the pressure.
	SlackCut float64

	// Exposure starts when a new pod takes ExposureStart slacks, and rises by ExposureSlope for each one more.
	ExposureStart, ExposureSlope float64
	// A surge is averaged over a mean request plus SurgeSlacks times the slack.
	SurgeSlacks float64
	// Headroom is HeadroomShare of the surge plus SpareReplicas, rounded down. It stays for HoldSeconds.
	HeadroomShare, SpareReplicas, HoldSeconds float64

	// A backlog always gets a new pod's delay and Grace times that more, so that a brief one buys few pods.
	Grace float64
	// WakeShare of the budget may go on starts from zero.
	WakeShare float64
}

// The exposure, UsableTarget and Grace are set by hand to buy headroom later than the fitter would. It sees only
// three days of a scenario, and its values cost a fifth more on weeks of sparse jobs.
var fitted = Tuning{
	UsableTarget:    0.98,
	PlannedSpending: 0.6,
	PressureRange:   0.45,
	MostCaution:     4.2,
	SlackCut:        0.2,
	ExposureStart:   0.95,
	ExposureSlope:   1.3,
	SurgeSlacks:     2.2,
	HeadroomShare:   0.84,
	SpareReplicas:   1.3,
	HoldSeconds:     1400,
	Grace:           0.14,
	WakeShare:       0.3,
}

// Fitted returns the constants in use.
func Fitted() Tuning { return fitted }

func (c Config) tuning() *Tuning {
	if c.Tuning != nil {
		return c.Tuning
	}
	return &fitted
}
