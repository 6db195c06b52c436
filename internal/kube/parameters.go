package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/trigger"
)

// maxProblems keeps an error readable when a TriggerAuthentication has many parameters for other triggers.
const maxProblems = 3

var errNoSecretsRight = errors.New("install the chart with rbac.readSecrets=true, " +
	"and check rbac.secretNames and rbac.namespaces if they are set")

// authenticationManifest is the part of a TriggerAuthentication that is decoded.
type authenticationManifest struct {
	Spec struct {
		SecretTargetRef []parameterManifest

		ConfigMapTargetRef, Env, BoundServiceAccountToken                 []parameterManifest
		HashiCorpVault, AzureKeyVault, GCPSecretManager, AWSSecretManager struct{ Secrets []parameterManifest }
		PodIdentity                                                       struct{ Provider string }
		OAuth2, AzureServicePrincipal                                     *struct{}
	}
}

// parameterManifest names a Secret and one of its keys, if it stands under secretTargetRef.
type parameterManifest struct{ Parameter, Name, Key string }

func (m *authenticationManifest) parameters() (all []trigger.Parameter) {
	add := func(provider string, entries []parameterManifest) {
		for _, entry := range entries {
			all = append(all, trigger.Parameter{Name: entry.Parameter, Provider: provider})
		}
	}
	addIdentity := func(provider string, isSet bool) {
		if isSet {
			all = append(all, trigger.Parameter{Provider: provider})
		}
	}
	spec := &m.Spec
	add("", spec.SecretTargetRef)
	add("configMapTargetRef", spec.ConfigMapTargetRef)
	add("env", spec.Env)
	add("boundServiceAccountToken", spec.BoundServiceAccountToken)
	add("hashiCorpVault", spec.HashiCorpVault.Secrets)
	add("azureKeyVault", spec.AzureKeyVault.Secrets)
	add("gcpSecretManager", spec.GCPSecretManager.Secrets)
	add("awsSecretManager", spec.AWSSecretManager.Secrets)
	addIdentity("podIdentity", spec.PodIdentity.Provider != "" && spec.PodIdentity.Provider != "none")
	addIdentity("oauth2", spec.OAuth2 != nil)
	addIdentity("azureServicePrincipal", spec.AzureServicePrincipal != nil)
	return all
}

// entry returns the last of that name, as KEDA does.
func (m *authenticationManifest) entry(parameter string) (last parameterManifest) {
	for _, entry := range m.Spec.SecretTargetRef {
		if entry.Parameter == parameter {
			last = entry
		}
	}
	return last
}

// missingError is the API server's word that an object does not exist. Unlike a failure, it takes values away.
type missingError struct{ kind, name string }

func (e missingError) Error() string {
	return fmt.Sprintf("there is no %s %.253s for the workload: create it, or correct the name", e.kind, e.name)
}

// readSupply reads a TriggerAuthentication, and then each Secret that fills a key. It returns an error only if
// the API server gave no answer about one of them.
func (c *Client) readSupply(ctx context.Context, key secretsKey) (trigger.Supply, error) {
	supply, err := c.readValues(ctx, key)
	if missing, isMissing := errors.AsType[missingError](err); isMissing {
		return trigger.Supply{Problem: missing.Error(), Refuses: key.withheld == ""}, nil
	}
	if supply.Problem != "" {
		supply.Problem = "in " + key.kind + " " + key.name + ", " + supply.Problem
	}
	return supply, err
}

func (c *Client) readValues(ctx context.Context, key secretsKey) (trigger.Supply, error) {
	manifest, err := fetchNamed[authenticationManifest](ctx, c, key.kind, kedaapi.Version, key.namespace, key.name)
	if err != nil {
		return trigger.Supply{}, err
	}
	binding := c.schema.Bind(key.vacancies, manifest.parameters())
	reader := secretReader{client: c, namespace: key.namespace, data: map[string]map[string][]byte{}}
	values := make(map[string]trigger.Secret, len(binding.Fills))
	size := 0
	for _, fill := range binding.Fills {
		if key.withheld != "" {
			binding.Unused = append(binding.Unused, trigger.Unused{
				Parameter: fill.Parameters[0], Problem: "is not read", Fix: key.withheld, Refuses: fill.Locates,
			})
			continue
		}
		value, problem, err := reader.join(ctx, &manifest, fill.Parameters)
		if err != nil || problem != "" {
			return trigger.Supply{Problem: problem, Refuses: true}, err
		}
		values[fill.Key] = value
		size += len(value)
	}
	if size > trigger.MaxMetadataBytes {
		text := fmt.Sprintf("the values are over the limit of %d bytes: shorten them", trigger.MaxMetadataBytes)
		return trigger.Supply{Problem: text, Refuses: true}, nil
	}
	unused := trigger.GravestFirst(binding.Unused)
	problems := make([]string, min(len(unused), maxProblems))
	for i := range problems {
		problems[i] = fmt.Sprintf("%s %s: %s", unused[i].Subject(), unused[i].Problem, unused[i].Fix)
	}
	refuses := len(unused) > 0 && unused[0].Refuses
	return trigger.Supply{Values: values, Problem: strings.Join(problems, "; "), Refuses: refuses}, nil
}

// secretReader reads each Secret once, so that a certificate and its key are of the same version.
type secretReader struct {
	client    *Client
	namespace string
	data      map[string]map[string][]byte
}

// join returns the value that the parameters make up, or which of them has none.
func (r *secretReader) join(
	ctx context.Context, manifest *authenticationManifest, parameters []string,
) (value trigger.Secret, problem string, err error) {
	parts := make([]string, len(parameters))
	for i, parameter := range parameters {
		entry := manifest.entry(parameter)
		data, err := r.read(ctx, entry.Name)
		if err != nil {
			return "", "", err
		}
		if len(data[entry.Key]) == 0 {
			return "", fmt.Sprintf("the parameter %q names the key %.253q, which Secret %s lacks or leaves empty: "+
				"correct one of them", parameter, entry.Key, entry.Name), nil
		}
		parts[i] = string(data[entry.Key])
	}
	if len(parts) == 1 {
		return trigger.Secret(parts[0]), "", nil
	}
	hosts, ports := strings.Split(parts[0], ","), strings.Split(parts[1], ",")
	if len(hosts) != len(ports) {
		return "", fmt.Sprintf("%q and %q differ in length: give each host a port", parameters[0], parameters[1]), nil
	}
	for i := range hosts {
		hosts[i] = strings.TrimSpace(hosts[i]) + ":" + strings.TrimSpace(ports[i])
	}
	return trigger.Secret(strings.Join(hosts, ",")), "", nil
}

func (r *secretReader) read(ctx context.Context, name string) (map[string][]byte, error) {
	if data, isRead := r.data[name]; isRead {
		return data, nil
	}
	type manifest struct{ Data map[string][]byte }
	secret, err := fetchNamed[manifest](ctx, r.client, "Secret", corev1.SchemeGroupVersion, r.namespace, name)
	r.data[name] = secret.Data
	return secret.Data, err
}

// fetchNamed gets one object whose name a tenant wrote.
func fetchNamed[T any](
	ctx context.Context, c *Client, kind string, version schema.GroupVersion, namespace, name string,
) (object T, err error) {
	if !isName(name) {
		return object, missingError{kind, name}
	}
	request := c.api.Group(version).Resource(strings.ToLower(kind) + "s").Name(name)
	action := fmt.Sprintf("get %s %s", kind, name)
	if kind != kedaapi.ClusterAuthentication {
		request = request.Namespace(namespace)
		action += " in namespace " + namespace
	}
	object, err = Fetch[T](ctx, request)
	switch {
	case apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err):
		return object, missingError{kind, name}
	case apierrors.IsForbidden(err):
		return object, fmt.Errorf("inferscale may not %s: %w", action, errNoSecretsRight)
	}
	return object, explain(action, err)
}
