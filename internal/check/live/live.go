// Package live follows the chain from a running workload's signals to its pods, and names the first
// broken link. It only reads.
package live

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/inferscale/inferscale/internal/check"
	"github.com/inferscale/inferscale/internal/kube"
	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"
)

// State is what was found at a link.
type State string

const (
	// OK means that nothing is wrong.
	OK State = "ok"
	// Broken means that the link has a fault of its own.
	Broken State = "broken"
	// Affected means that the link fails because another is broken.
	Affected State = "affected"
	// Unchecked means that the link could not be seen from here.
	Unchecked State = "unchecked"
)

// Link is one part of the chain.
type Link struct {
	// Name is metrics-api, scaledobject, scaledjob, hpa, keda-calls, signals or pods.
	Name   string   `json:"name"`
	State  State    `json:"state"`
	Detail string   `json:"detail"`
	Notes  []string `json:"notes,omitempty"`
	Fix    string   `json:"fix,omitempty"`

	// relaysErrors marks a failure that an error from inferscale would explain.
	relaysErrors bool
}

func ok(format string, args ...any) Link {
	return Link{State: OK, Detail: fmt.Sprintf(format, args...)}
}

func broken(detail, fix string) Link { return Link{State: Broken, Detail: detail, Fix: fix} }

func relayed(detail, fix string) Link {
	return Link{State: Broken, Detail: detail, Fix: fix, relaysErrors: true}
}

func unchecked(err error) Link { return Link{State: Unchecked, Detail: err.Error()} }

// Report holds the links in order.
type Report struct {
	Links []Link `json:"links"`
	// FirstBroken is the name of a link, or "".
	FirstBroken string `json:"firstBroken,omitempty"`
}

func (r *Report) add(name string, link Link) {
	link.Name = name
	r.Links = append(r.Links, link)
}

// Inspect asks a running inferscale about the workload.
type Inspect func(ctx context.Context, namespace, name string) (*inferscalev1.Workload, error)

// Follow checks the ScaledObject or ScaledJob of that name. It fails only if the cluster cannot be
// asked about that object.
func Follow(ctx context.Context, config *rest.Config, inspect Inspect, namespace, name string) (*Report, error) {
	api, err := kube.NewAPI(config)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	c := &cluster{api: api, namespace: namespace}
	owner, err := c.findOwner(ctx, name)
	if err != nil {
		return nil, err
	}
	report := new(Report)
	var apiLink Link
	if owner == nil || !owner.isJob() {
		apiLink = c.checkMetricsAPI(ctx)
		report.add("metrics-api", apiLink)
	}
	if owner == nil {
		report.add("scaledobject", broken(
			fmt.Sprintf("there is no ScaledObject or ScaledJob %s/%s", namespace, name),
			"Name the ScaledObject, not its Deployment. "+
				"List them with: kubectl get scaledobjects,scaledjobs --all-namespaces"))
		report.nameFirstBroken(false)
		return report, nil
	}

	workload, inspectErr := inspect(ctx, namespace, name)
	ownerLink := c.checkOwner(ctx, owner)
	report.add(strings.ToLower(owner.Kind), ownerLink)
	stalled := false
	if !owner.isJob() {
		report.add("hpa", c.checkHPA(ctx, owner, ownerLink.State == Broken, workload))
		var calls Link
		calls, stalled = c.checkCalls(ctx, owner, apiLink, ownerLink)
		report.add("keda-calls", calls)
	}
	signals, faulty := checkSignals(workload, inspectErr)
	if stalled && signals.State == Unchecked {
		// The forwarded port leads to the silent pod or its successor, so advice on reaching it would mislead.
		signals.Fix = ""
	}
	report.add("signals", signals)
	report.add("pods", c.checkPods(ctx, owner))
	report.nameFirstBroken(faulty || stalled)
	return report, nil
}

// nameFirstBroken passes over KEDA and the HPA when inferscale fails or is silent. They report that as failures of
// their own, and naming them would send people to the wrong place.
func (r *Report) nameFirstBroken(scalerFails bool) {
	for i := range r.Links {
		if link := &r.Links[i]; scalerFails && link.relaysErrors {
			link.State, link.Fix, link.Notes = Affected, "", nil
		}
	}
	if i := slices.IndexFunc(r.Links, func(link Link) bool { return link.State == Broken }); i >= 0 {
		r.FirstBroken = r.Links[i].Name
	}
}

// WriteText writes a line for each link, and the verdict.
func (r *Report) WriteText(w io.Writer) error {
	var text strings.Builder
	row := func(state State, name, detail string) {
		fmt.Fprintf(&text, "%-10s %-13s %s\n", state, name, check.Printable(detail))
	}
	var unseen []string
	for _, link := range r.Links {
		row(link.State, link.Name, link.Detail)
		for _, note := range link.Notes {
			row("", "", note)
		}
		if link.Fix != "" {
			row("", "", "Fix: "+link.Fix)
		}
		if link.State == Unchecked {
			unseen = append(unseen, link.Name)
		}
	}
	switch {
	case r.FirstBroken != "":
		fmt.Fprintf(&text, "\nFirst broken link: %s\n", r.FirstBroken)
	case len(unseen) > 0:
		fmt.Fprintf(&text, "\nNo broken link was found, but these were not checked: %s\n", strings.Join(unseen, ", "))
	default:
		text.WriteString("\nNo link is broken.\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}
