package workload

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// Ref is a trigger as its caller describes it.
type Ref struct {
	Namespace, Name string
	Metadata        map[string]string
	// Target is set for a workload that has no KEDA object.
	Target *ScaleTarget
	// Limits are those of the autoscaler that runs such a workload.
	Limits Limits
	// IsFromFile is set by Pin.
	IsFromFile bool
}

// ScaleTarget names an object with a scale subresource.
type ScaleTarget struct{ APIVersion, Kind, Name string }

// Limits bound a replica count. A Max of zero is none.
type Limits struct{ Min, Max int }

func (l Limits) apply(replicas int) int { return max(min(replicas, cmp.Or(l.Max, replicas)), l.Min) }

// identity covers secrets too, so a trigger is never answered from what another's credentials read.
type identity struct {
	namespace, name string
	metadata        [sha256.Size]byte
}

func digest(metadata map[string]string) [sha256.Size]byte {
	// These stay on the stack for ordinary triggers, since every call comes through here.
	names, text := make([]string, 0, 32), make([]byte, 0, 1024)
	for name := range metadata {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		for _, part := range [...]string{name, metadata[name]} {
			text = binary.AppendUvarint(text, uint64(len(part)))
			text = append(text, part...)
		}
	}
	return sha256.Sum256(text)
}
