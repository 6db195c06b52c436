package inspect

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	inferscalev1 "github.com/inferscale/inferscale/proto/inferscale/v1"

	"github.com/inferscale/inferscale/internal/spelling"
)

// maxNameInErrors also bounds the work of looking for a similar name.
const maxNameInErrors = 320

type service struct {
	inferscalev1.UnimplementedInspectServer
	registry Lister
}

// NewService returns the Inspect service.
func NewService(registry Lister) inferscalev1.InspectServer { return &service{registry: registry} }

func (s *service) ListWorkloads(
	_ context.Context, request *inferscalev1.ListWorkloadsRequest,
) (*inferscalev1.ListWorkloadsResponse, error) {
	if request.GetPageSize() < 0 {
		return nil, status.Error(codes.InvalidArgument, "page_size is negative: leave it out, or give a count")
	}
	start, err := parseToken(request.GetPageToken())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument,
			"page_token is not valid: leave it out, or give the last reply's next_page_token")
	}
	workloads, now := Workloads(s.registry), time.Now()
	if namespace := request.GetNamespace(); namespace != "" {
		workloads = slices.DeleteFunc(workloads, func(w Workload) bool { return w.Namespace != namespace })
	}
	first, _ := Find(workloads, start.Namespace, start.Name)
	reply, size := new(inferscalev1.ListWorkloadsResponse), 0
	if request.GetPageToken() == "" {
		reply.Totals = TotalsOf(workloads)
	}
	for _, w := range workloads[first:] {
		if limit := int(request.GetPageSize()); size >= maxViewBytes || limit > 0 && len(reply.Workloads) == limit {
			reply.NextPageToken = position{w.Namespace, w.Name}.token()
			break
		}
		view := w.Summary(now)
		size += proto.Size(view)
		reply.Workloads = append(reply.Workloads, view)
	}
	return reply, nil
}

func (s *service) GetWorkload(
	_ context.Context, request *inferscalev1.GetWorkloadRequest,
) (*inferscalev1.GetWorkloadResponse, error) {
	w, err := s.find(request.GetNamespace(), request.GetName())
	if err != nil {
		return nil, err
	}
	return &inferscalev1.GetWorkloadResponse{Workload: w.Detail(time.Now())}, nil
}

func (s *service) find(namespace, name string) (Workload, error) {
	w, found := look(s.registry.Workload(namespace, name))
	if !found {
		return w, status.Error(codes.NotFound, Missing(Workloads(s.registry), namespace, name))
	}
	return w, nil
}

// Missing says that no workload has this name, and what was probably meant or went wrong.
func Missing(workloads []Workload, namespace, name string) string {
	asked := fmt.Sprintf("%.*s", maxNameInErrors, namespace+"/"+name)
	var candidates []string
	elsewhere := ""
	for _, w := range workloads {
		candidate := w.Namespace + "/" + w.Name
		candidates = append(candidates, candidate)
		if elsewhere == "" && strings.EqualFold(w.Name, name) {
			elsewhere = candidate
		}
	}
	mostSlips := min(3, len(name)/2)
	if elsewhere != "" {
		// The same name in another namespace is as near as one slip.
		mostSlips = min(mostSlips, 1)
	}
	nearest := cmp.Or(spelling.Nearest(asked, candidates, mostSlips), elsewhere)
	if nearest != "" {
		return fmt.Sprintf("there is no workload %q: did you mean %q?", asked, nearest)
	}
	return fmt.Sprintf("there is no workload %q. %s", asked, WhyAbsent)
}

// WhyAbsent lists what keeps a workload out of the views.
const WhyAbsent = "A workload appears once KEDA calls inferscale with valid trigger metadata: " +
	"see the ScaledObject's events."

// position is where a page starts. It is a name, not an offset, so that triggers which come and go
// between pages neither repeat nor hide others.
type position struct{ Namespace, Name string }

func (p position) token() string {
	encoded, _ := json.Marshal(p) // Two strings always marshal.
	return base64.RawURLEncoding.EncodeToString(encoded)
}

func parseToken(token string) (p position, err error) {
	if token == "" {
		return p, nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil {
		return p, err
	}
	err = json.Unmarshal(decoded, &p)
	return p, err
}
