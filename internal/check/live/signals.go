package live

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/inferscale/inferscale/internal/signal"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// checkSignals also reports whether inferscale answers KEDA with an error.
func checkSignals(workload *inferscalev1.Workload, err error) (link Link, faulty bool) {
	if err != nil && status.Code(err) != codes.NotFound {
		// The user's machine is not KEDA's, so this says nothing about the chain.
		detail, fix, _ := strings.Cut(err.Error(), "\n")
		return Link{State: Unchecked, Detail: detail, Fix: fix}, false
	}
	var problems, answers, notes []string
	for _, trigger := range workload.GetTriggers() {
		if trigger.GetSuperseded() || trigger.GetFromFile() || trigger.GetSampleTime() == nil {
			continue
		}
		decision := trigger.GetDecision()
		faulty = faulty || decision.GetFault() != ""
		problems = append(problems, triggerProblems(trigger)...)
		answer := fmt.Sprintf("inferscale asks for %d: %s", decision.GetReplicas(), decision.GetSummary())
		answers = append(answers, answer)
		for _, warning := range decision.GetWarnings() {
			notes = append(notes, "Warning: "+warning)
		}
	}
	switch {
	case len(problems) > 0:
		name := workload.GetNamespace() + "/" + workload.GetName()
		link = broken(problems[0], "Remove that cause. See also: inferscale explain "+name)
		link.Notes = problems[1:]
	case len(answers) > 0:
		link = ok("%s", answers[0])
		link.Notes = slices.Concat(answers[1:], notes)
	default:
		link = Link{
			State: Unchecked, Detail: "KEDA has not asked the inferscale at --address about this workload",
			Fix: "Forward the port of the Service that scalerAddress names. If its replicas elect no leader, try each pod.",
		}
	}
	return link, faulty
}

func triggerProblems(trigger *inferscalev1.Trigger) []string {
	var problems []string
	unknown := signal.Unknown.String()
	for _, reading := range trigger.GetSignals() {
		if reading.GetState() == unknown {
			problems = append(problems, "the "+reading.GetName()+" signal is unknown: "+reading.GetCause())
		}
	}
	if fleet := trigger.GetFleet(); fleet.GetState() == unknown {
		problems = append(problems, "the replicas are unknown: "+fleet.GetCause())
	}
	if fault := trigger.GetDecision().GetFault(); fault != "" && len(problems) == 0 {
		problems = append(problems, fault)
	}
	return problems
}
