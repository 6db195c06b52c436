package policy

import "slices"

// SpareBusyPods raises a decision's count so that scale-in takes no pod that holds a job. busy is
// how many pods must stay. If problem is set, busy pods cannot be told from idle ones, or cannot be
// marked, so all stay while any work runs.
func SpareBusyPods(d Decision, running float64, busy int, problem string) Decision {
	hold := Hold{Kind: HoldBusyPods, Replicas: min(busy, d.Current), Reason: "that many pods hold a job"}
	if problem != "" && running > 0 {
		hold.Replicas, hold.Reason = d.Current, "busy pods cannot be spared: "+problem
	}
	if hold.Replicas > d.Replicas {
		d.Replicas, d.Holds = hold.Replicas, append(slices.Clip(d.Holds), hold)
	}
	return d
}
