package server

import (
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
		Providers:       catalog.Providers(source.Env{Network: guard, Interval: options.SampleInterval, Log: s.log}),
		OnRead:          s.metrics.ObserveRead,
		Log:             s.log,
	}
	if options.Kubernetes {
		settings.Follow, err = s.openCluster(options.Kubeconfig)
		if err != nil {
			return err
		}
	}
	s.registry = workload.NewRegistry(settings)
	s.cleanups = append(s.cleanups, s.registry.Close)
	return nil
}

func (s *Server) openCluster(kubeconfig string) (follow func(workload.Ref) workload.Target, err error) {
	config, err := kube.LoadConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	client, err := kube.New(config, catalog.Schema(), s.log)
	if err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, client.Close)
	return func(ref workload.Ref) workload.Target {
		return client.Follow(kube.Ref{
			Namespace: ref.Namespace, Name: ref.Name, Metadata: ref.Metadata, Target: (*kube.ScaleTarget)(ref.Target),
		})
	}, nil
}
