package server

import (
	"github.com/inferscale/inferscale/internal/kedaapi"
	"github.com/inferscale/inferscale/internal/kube"
	"github.com/inferscale/inferscale/internal/source"
	"github.com/inferscale/inferscale/internal/source/catalog"
	"github.com/inferscale/inferscale/internal/source/netguard"
	"github.com/inferscale/inferscale/internal/workload"
)

func (s *Server) openRegistry(options Options) error {
	guard, err := netguard.New(netguard.Options{Allow: options.AllowHosts})
	if err != nil {
		return err
	}
	settings := workload.Options{
		Interval:        options.SampleInterval,
		MaxTriggers:     options.MaxTriggers,
		MaxPerNamespace: options.MaxTriggersPerNamespace,
		Schema:          catalog.Schema(),
		OnRead:          s.metrics.ObserveRead,
		Log:             s.log,
	}
	env := source.Env{Network: guard, Interval: options.SampleInterval, Log: s.log}
	if options.Kubernetes {
		cluster, err := s.openCluster(options.Kubeconfig)
		if err != nil {
			return err
		}
		s.cluster = cluster
		env.KEDA, settings.Follow = cluster, followIn(cluster)
		settings.Authenticate = authenticateIn(cluster, options.ReadSecrets)
	}
	if settings.Store, err = s.openStore(options); err != nil {
		return err
	}
	settings.Providers = catalog.Providers(env)
	s.registry = workload.NewRegistry(settings)
	s.metrics.CountStateErrors(s.registry.StoreFailures)
	s.cleanups = append(s.cleanups, s.registry.Close)
	return nil
}

func (s *Server) openCluster(kubeconfig string) (*kube.Client, error) {
	config, err := kube.LoadConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	client, err := kube.New(config, catalog.Schema(), s.log)
	if err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, client.Close)
	return client, nil
}

func followIn(client *kube.Client) func(workload.Ref) workload.Target {
	return func(ref workload.Ref) workload.Target {
		return client.Follow(kube.Ref{
			Namespace: ref.Namespace, Name: ref.Name, Metadata: ref.Metadata, Target: (*kedaapi.ScaleTarget)(ref.Target),
			IsFromFile: ref.IsFromFile,
		})
	}
}

func authenticateIn(client *kube.Client, readSecrets bool) func(workload.Ref) workload.Authentication {
	return func(ref workload.Ref) workload.Authentication {
		called := kube.Ref{Namespace: ref.Namespace, Name: ref.Name, Metadata: ref.Metadata}
		return client.Authenticate(called, readSecrets)
	}
}
