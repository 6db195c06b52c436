package check

import (
	"path/filepath"
	"slices"
)

// index finds an object by name. A tree with a copy for each environment defines a name
// several times, so the nearest definition counts.
type index[T any] map[location]*T

// location is one of the scopes in which a name is looked up.
type location struct {
	reference
	namespace string
	// path is a file, a directory, or "" for the whole input.
	path string
}

// anyNamespace is no namespace's name.
const anyNamespace = "*"

func (o object) paths() []string { return []string{o.file, filepath.Dir(o.file), ""} }

// namespacesInReach lists the object's own namespace, and then any that kubectl or Helm may make the same.
func (o object) namespacesInReach() []string {
	if o.namespace == "" {
		return []string{"", anyNamespace}
	}
	return []string{o.namespace, ""}
}

// add keeps the first definition in each scope.
func (i index[T]) add(o object, found *T) {
	for _, namespace := range []string{o.namespace, anyNamespace} {
		for _, path := range o.paths() {
			at := location{o.reference, namespace, path}
			if i[at] == nil {
				i[at] = found
			}
		}
	}
}

// find ranks the same namespace above the same file, and that above the same directory.
func (i index[T]) find(from object, wanted reference) *T {
	for _, namespace := range from.namespacesInReach() {
		for _, path := range from.paths() {
			if found := i[location{wanted, namespace, path}]; found != nil {
				return found
			}
		}
	}
	return nil
}

// autoscalerIndex holds the autoscalers by their target.
type autoscalerIndex map[reference][]*autoscaler

// add keeps the first of an autoscaler's copies in several files.
func (i autoscalerIndex) add(found *autoscaler, target reference) {
	isCopy := func(other *autoscaler) bool {
		return other.namespace == found.namespace && other.reference == found.reference
	}
	if !slices.ContainsFunc(i[target], isCopy) {
		i[target] = append(i[target], found)
	}
}

// of returns the autoscalers that may scale the target in the object's namespace.
func (i autoscalerIndex) of(from object, target reference) (found []*autoscaler) {
	for _, one := range i[target] {
		if mayShareNamespace(from, one.object) {
			found = append(found, one)
		}
	}
	return found
}
