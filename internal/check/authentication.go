package check

import (
	"fmt"
	"slices"
	"strings"
)

// transportParameters are all that KEDA takes from a TriggerAuthentication for an external scaler.
var transportParameters = []string{"caCert", "tlsClientCert", "tlsClientKey"}

// checkAuthentication finds settings that were meant for a source, and that KEDA keeps for itself.
func (c *checker) checkAuthentication(s *scaler, t *scalerTrigger) {
	scalerName, _ := scalerHost(t.metadata["scalerAddress"])
	// No public authority signs a Service's name, so TLS to one needs a caCert.
	cannotVerify := strings.Contains(string(scalerName)+".", ".svc.") && t.authentication.name == ""
	if cannotVerify && isTrue(t.metadata["enableTLS"]) && !isTrue(t.metadata["unsafeSsl"]) {
		c.add(Warning, t.key("enableTLS"), advice{
			rule:        "keda-setting",
			problem:     "enableTLS is set, with no authenticationRef",
			consequence: "It is for KEDA's connection to inferscale, not for the source, and that then fails.",
			fix:         "Remove it and turn TLS on in the source's own keys, or give KEDA inferscale's caCert.",
		})
	}
	found := c.authentications.find(s.object, t.authentication)
	if found == nil {
		return
	}
	// One that also serves KEDA's own triggers may have their parameters beside those for the connection.
	isTransport := func(parameter field) bool { return slices.Contains(transportParameters, parameter.text) }
	hasTransport := slices.ContainsFunc(found.parameters, isTransport)
	for _, parameter := range found.parameters {
		key, near := c.schema.NearKey(parameter.text)
		isOurKey := near && strings.HasPrefix(key.Name, parameter.text)
		if hasTransport && !isOurKey {
			continue
		}
		c.add(Warning, t.place, advice{
			rule:        "keda-setting",
			problem:     fmt.Sprintf("%s has the parameter %.64q", found.at(parameter.line), parameter.text),
			consequence: "KEDA does not pass it to an external scaler, so inferscale goes without it.",
			fix:         "Put the value in a variable of the workload, and name that in a FromEnv key.",
		})
		return
	}
}
