package check

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/trigger/setup"
)

// These are the namespaces that KEDA's and inferscale's own instructions install them in.
const (
	kedaNamespace  = "keda"
	chartNamespace = "inferscale"
)

// host is a name or an IP address from a trigger. No finding may quote it.
type host string

func (h host) isLoopback() bool {
	address, err := netip.ParseAddr(string(h))
	if err != nil {
		return h == "localhost" || strings.HasPrefix(string(h), "localhost.")
	}
	return address.IsLoopback() || address.IsUnspecified()
}

func (h host) isBare() bool {
	return h != "" && !h.isLoopback() && !strings.ContainsAny(string(h), ".:")
}

// service returns the Service that the name stands for when looked up from a namespace, or no name.
func (h host) service(from string) (name, namespace string) {
	labels := strings.Split(string(h), ".")
	switch {
	case h.isBare():
		return string(h), from
	case len(labels) == 2, len(labels) > 2 && labels[2] == "svc":
		return labels[0], labels[1]
	}
	return "", ""
}

// findService takes a Service with no namespace to be in that of the object which names it.
func (c *checker) findService(from object, name, namespace string) *service {
	mayBeBeside := from.namespace == "" || from.namespace == namespace
	from.namespace = namespace
	found := c.services.find(from, reference{kind: "Service", name: name})
	if found == nil || (found.namespace == "" && !mayBeBeside) {
		return nil
	}
	return found
}

// reaches reports whether a bare name, looked up from a namespace, leads to what the object means.
func (c *checker) reaches(from object, bare host, namespace string) bool {
	found := c.findService(from, string(bare), namespace)
	return cmp.Or(from.namespace, "default") == namespace || (found != nil && found.namespace == namespace)
}

// scalerHost returns false unless the address is host:port, or names one of gRPC's resolvers.
func scalerHost(address string) (host, bool) {
	if strings.HasPrefix(address, "dns:") || strings.HasPrefix(address, "passthrough:") {
		endpoint := address[strings.LastIndex(address, "/")+1:]
		name, _, _ := net.SplitHostPort(strings.TrimPrefix(endpoint, "dns:"))
		return host(strings.ToLower(name)), true
	}
	name, _, err := net.SplitHostPort(address)
	return host(strings.ToLower(name)), err == nil && !strings.ContainsAny(address, "/ ")
}

// vantage is where inferscale runs, as far as the input shows.
type vantage struct {
	namespace string
	// sidecar means that it shares a pod, so that loopback leads to another program.
	sidecar bool
}

func (c *checker) checkScalerAddress(s *scaler, t *scalerTrigger, target *workload) vantage {
	const (
		rule        = "scaler-address"
		unreachable = "KEDA cannot reach inferscale, so the workload is not scaled."
		fix         = "Name inferscale's Service and port, such as inferscale.inferscale.svc:6000."
	)
	at, address := t.key("scalerAddress"), t.metadata["scalerAddress"]
	scalerName, valid := scalerHost(address)
	name, namespace := scalerName.service(kedaNamespace)
	found := c.findService(s.object, name, namespace)
	switch {
	case address == "":
		c.add(Error, at, advice{rule, "scalerAddress is missing", unreachable, fix})
	case !valid:
		c.add(Error, at, advice{rule, "scalerAddress is not host:port", unreachable, fix})
	case scalerName.isLoopback():
		c.add(Warning, at, advice{rule, "scalerAddress is loopback, which is KEDA's own pod", unreachable, fix})
	case scalerName.isBare() && !c.reaches(s.object, scalerName, kedaNamespace):
		c.add(Warning, at, advice{
			rule, "scalerAddress has no namespace", "KEDA looks it up in its own namespace, not the workload's.", fix,
		})
	case found == nil:
	case found.selects(target) && s.reachesZero():
		c.add(Error, at, advice{
			rule:        "cannot-wake",
			problem:     "the minimum is zero, and scalerAddress leads to the scaled pods",
			consequence: "Once the last pod is gone, KEDA has no inferscale to ask.",
			fix:         "Run inferscale in a pod that is always on.",
		})
	case found.headless:
		c.add(Warning, at, advice{
			rule:        rule,
			problem:     "scalerAddress names the headless " + found.place.String(),
			consequence: "KEDA spreads its calls over replicas that each keep their own history.",
			fix:         "Use a ClusterIP Service with sessionAffinity: ClientIP, as the chart does.",
		})
	}
	return vantage{namespace: namespace, sidecar: found != nil && c.selectsSidecar(found)}
}

func (s *service) selects(w *workload) bool {
	if w == nil || len(s.selector) == 0 || !mayShareNamespace(s.object, w.object) {
		return false
	}
	for name, value := range s.selector {
		if w.labels[name] != value {
			return false
		}
	}
	return true
}

func (c *checker) selectsSidecar(s *service) bool {
	return slices.ContainsFunc(c.workloadsInOrder, func(w *workload) bool {
		return w.hasSidecar && w.namespace == s.namespace && s.selects(w)
	})
}

// checkDestinations reports the first bad host of each key.
func (c *checker) checkDestinations(from object, t *scalerTrigger, scaler vantage) {
	reported := map[string]bool{}
	for _, needs := range t.needs {
		for _, destination := range needs.Destinations {
			found, bad := c.judgeDestination(from, destination, scaler)
			if bad && !reported[destination.Key] {
				reported[destination.Key] = true
				c.add(Warning, t.key(destination.Key+trigger.FromEnv).at(t.keyLines[destination.Key]), found)
			}
		}
	}
}

func (c *checker) judgeDestination(from object, to setup.Destination, scaler vantage) (found advice, bad bool) {
	const qualify = "Write the Service with its namespace, as NAME.NAMESPACE.svc."
	server := host(to.Host)
	switch {
	case server.isLoopback():
		return advice{
			rule:        "wrong-host",
			problem:     to.Key + " is loopback",
			consequence: "That is inferscale's own pod, not the workload's.",
			fix:         qualify + " If inferscale is a sidecar there, name that pod's file too.",
		}, !scaler.sidecar
	case server.isBare() && !c.reaches(from, server, scaler.namespace):
		return advice{
			rule:        "wrong-host",
			problem:     to.Key + " has a host name with no namespace",
			consequence: "inferscale looks it up in its own namespace, and finds nothing or the wrong server.",
			fix:         qualify,
		}, true
	}
	name, namespace := server.service(scaler.namespace)
	balances := slices.Contains(to.OrdinaryServices, name)
	if named := c.findService(from, name, namespace); named != nil {
		balances = !named.headless && !named.isAlias
	}
	return advice{
		rule:        "not-headless",
		problem:     to.Key + " names a Service that is not headless",
		consequence: "Each read reaches one pod of many, so most of the work goes unseen.",
		fix:         "Add a Service with the same selector and clusterIP: None, and name that.",
	}, to.EveryPod && balances
}
