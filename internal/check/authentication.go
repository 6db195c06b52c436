package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/trigger"
	"github.com/inferscale/inferscale/internal/yamldoc"
)

// authenticationSpec is the spec of a TriggerAuthentication or a ClusterTriggerAuthentication.
type authenticationSpec struct {
	Secrets []parameterSpec `yaml:"secretTargetRef"`

	ConfigMaps []parameterSpec `yaml:"configMapTargetRef"`
	Env        []parameterSpec `yaml:"env"`
	Tokens     []parameterSpec `yaml:"boundServiceAccountToken"`
	Vault      storeSpec       `yaml:"hashiCorpVault"`
	Azure      storeSpec       `yaml:"azureKeyVault"`
	GCP        storeSpec       `yaml:"gcpSecretManager"`
	AWS        storeSpec       `yaml:"awsSecretManager"`

	PodIdentity struct {
		Provider value `yaml:"provider"`
	} `yaml:"podIdentity"`
}

type storeSpec struct {
	Secrets []parameterSpec `yaml:"secrets"`
}

type parameterSpec struct {
	Parameter value `yaml:"parameter"`
	Secret    value `yaml:"name"`
	DataKey   value `yaml:"key"`
}

// authentication is a TriggerAuthentication or a ClusterTriggerAuthentication.
type authentication struct {
	object
	parameters []trigger.Parameter
	// entries holds each parameter by its name.
	entries map[string]parameterEntry
}

type parameterEntry struct {
	line              int
	secret, secretKey string
}

func (c *checker) readAuthentication(o object, m *manifest) {
	spec := yamldoc.Decode[authenticationSpec](m.Spec)
	found := &authentication{object: o, entries: map[string]parameterEntry{}}
	add := func(provider string, entries []parameterSpec) {
		if o.kind == kedaapi.ClusterAuthentication {
			provider = "a " + kedaapi.ClusterAuthentication
		}
		for _, entry := range entries {
			name := entry.Parameter.Text()
			found.parameters = append(found.parameters, trigger.Parameter{Name: name, Provider: provider})
			found.entries[name] = parameterEntry{entry.Parameter.Line(), entry.Secret.Text(), entry.DataKey.Text()}
		}
	}
	add("configMapTargetRef", spec.ConfigMaps)
	add("env", spec.Env)
	add("boundServiceAccountToken", spec.Tokens)
	add("hashiCorpVault", spec.Vault.Secrets)
	add("azureKeyVault", spec.Azure.Secrets)
	add("gcpSecretManager", spec.GCP.Secrets)
	add("awsSecretManager", spec.AWS.Secrets)
	if provider := spec.PodIdentity.Provider.Text(); provider != "" && provider != "none" {
		add("podIdentity", []parameterSpec{{}})
	}
	// These come last, so that their entries stand.
	add("", spec.Secrets)
	c.authentications.add(o, found)
}

// checkEnableTLS finds a setting that was meant for a source, and that KEDA keeps for itself.
func (c *checker) checkEnableTLS(t *scalerTrigger) {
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
}

// parseAuthenticated parses a trigger as inferscale would, with the keys that its authenticationRef fills.
func (c *checker) parseAuthenticated(s *scaler, t *scalerTrigger) (*trigger.Config, error) {
	alone, aloneErr := c.schema.Parse(t.metadata, trigger.InManifest())
	if t.authentication.name == "" {
		return alone, aloneErr
	}
	found := c.authentications.find(s.object, t.authentication)
	if found == nil {
		if aloneErr != nil {
			return c.assumeParameters(t, aloneErr)
		}
		return alone, nil
	}
	binding := c.schema.Bind(c.schema.Vacancies(t.metadata), found.parameters)
	c.reportUnused(t, found, binding.Unused)
	if len(binding.Fills) == 0 {
		return alone, aloneErr
	}
	c.checkFills(t, found, binding.Fills)
	config, err := c.schema.Parse(t.metadata, trigger.InManifest(binding.Fills...))
	mistakes, isInvalid := errors.AsType[trigger.Mistakes](err)
	if !isInvalid || aloneErr != nil {
		return config, err
	}
	c.add(Error, t.place, describeMistake(mistakes[0], "unused-parameter",
		"inferscale refuses the trigger with the parameters of "+found.place.String()+"."))
	return alone, nil
}

// assumeParameters trusts a TriggerAuthentication that is not in the input to hold what the trigger lacks.
func (c *checker) assumeParameters(t *scalerTrigger, aloneErr error) (*trigger.Config, error) {
	outline := c.schema.Outline(t.metadata)
	if outline == nil || t.authentication.kind == kedaapi.ClusterAuthentication {
		return nil, aloneErr
	}
	c.add(Note, t.place, advice{
		rule:        "secret-unseen",
		problem:     fmt.Sprintf("the trigger is not complete without %s, which is not in the input", t.authentication),
		consequence: "Its parameters were not checked.",
		fix:         "Name its file too, and install the chart with rbac.readSecrets=true.",
	})
	return outline, nil
}

// reportUnused reports the gravest parameter alone.
func (c *checker) reportUnused(t *scalerTrigger, found *authentication, all []trigger.Unused) {
	if len(all) == 0 {
		return
	}
	unused := trigger.GravestFirst(all)[0]
	severity, consequence := Warning, "inferscale goes without it."
	if unused.Refuses {
		severity, consequence = Error, "It says where to read, so inferscale refuses the trigger."
	} else if unused.Foreign {
		severity = Note
	}
	c.add(severity, t.place, advice{
		rule: "unused-parameter",
		problem: fmt.Sprintf("in %s, %s %s",
			found.at(found.entries[unused.Parameter].line), unused.Subject(), unused.Problem),
		consequence: consequence,
		fix:         sentence(unused.Fix),
	})
}

// checkFills looks for each value that the trigger takes in its Secret.
func (c *checker) checkFills(t *scalerTrigger, found *authentication, fills []trigger.Fill) {
	var unseen []reference
	for _, fill := range fills {
		for _, parameter := range fill.Parameters {
			entry := found.entries[parameter]
			name := reference{kind: "Secret", name: entry.secret}
			held := c.secrets.find(found.object, name)
			switch {
			case held == nil:
				unseen = append(unseen, name)
			case len(held.keys) > 0 && !slices.Contains(held.keys, entry.secretKey):
				c.add(Error, found.at(entry.line), advice{
					rule:        "unused-parameter",
					problem:     fmt.Sprintf("the parameter %s comes from a key that %s lacks", parameter, name),
					consequence: "inferscale refuses the trigger.",
					fix:         "Correct the key under secretTargetRef.",
				})
			}
		}
	}
	if len(unseen) > 0 {
		c.add(Note, t.place, advice{
			rule:        "secret-unseen",
			problem:     fmt.Sprintf("a parameter comes from %s, which is not in the input", unseen[0]),
			consequence: "If the cluster lacks it too, inferscale refuses the trigger.",
			fix:         "See that it exists, and that the chart has rbac.readSecrets=true.",
		})
	}
}
