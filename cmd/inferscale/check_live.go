package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/inferscale/inferscale/internal/check/live"
)

// objectPattern matches namespace/name, where the namespace may be left out.
var objectPattern = regexp.MustCompile(`^(?:([a-z0-9][-a-z0-9]*)/)?([a-z0-9][-.a-z0-9]*)$`)

func (o *checkOptions) checkLive(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || !objectPattern.MatchString(args[0]) {
		return errors.New("--live needs one ScaledObject or ScaledJob, written as namespace/name")
	}
	match := objectPattern.FindStringSubmatch(args[0])
	namespace, name := match[1], match[2]
	config, namespace, err := o.loadKubeconfig(namespace)
	if err != nil {
		return err
	}
	scaler, err := o.scaler.connect()
	if err != nil {
		return err
	}
	defer scaler.Close()
	report, err := live.Follow(cmd.Context(), config, scaler.workload, namespace, name)
	if err != nil {
		return err
	}
	if err := o.write(cmd.OutOrStdout(), report); err != nil {
		return err
	}
	unchecked := slices.ContainsFunc(report.Links, func(link live.Link) bool { return link.State == live.Unchecked })
	switch {
	case report.FirstBroken != "":
		return errors.New("the check found a broken link")
	case o.strict && unchecked:
		return errors.New("a link could not be checked, and --strict is set")
	}
	return nil
}

// loadKubeconfig looks where kubectl does. An empty namespace becomes the context's.
func (o *checkOptions) loadKubeconfig(namespace string) (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = o.kubeconfig, nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: o.context}
	overrides.Context.Namespace = namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("--live found no cluster: set --kubeconfig or KUBECONFIG")
	}
	if err == nil {
		namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return config, namespace, nil
}
